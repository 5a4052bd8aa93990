package(default_visibility = ["//visibility:public"])

PROCESSORS = "aarch64 arm armv7 ppc s390x x86_32 x86_64"

constraint_setting(name = "cpu")

[constraint_value(
    name = processor,
    constraint_setting = ":cpu",
) for processor in PROCESSORS.split(" ")]

alias(
    name = "arm64",
    actual = ":aarch64",
)
