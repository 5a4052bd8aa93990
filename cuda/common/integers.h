// Rounding of positive integers, without overflow on the way.
#pragma once

namespace sortilege {

constexpr int DivideUp(int dividend, int divisor) { return (dividend - 1) / divisor + 1; }
constexpr int RoundUp(int value, int unit) { return DivideUp(value, unit) * unit; }

}  // namespace sortilege
