load(":flags.bzl", "repeatable_flag", "string_flag")

package(default_visibility = ["//visibility:public"])

string_flag(
    name = "archs",
    build_setting_default = "",
)

repeatable_flag(
    name = "copts",
    build_setting_default = [],
)

label_flag(
    name = "runtime",
    build_setting_default = "@cuda//:cuda_runtime_static",
)
