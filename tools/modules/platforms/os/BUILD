package(default_visibility = ["//visibility:public"])

SYSTEMS = "android freebsd ios linux openbsd osx qnx tvos visionos watchos windows"

constraint_setting(name = "os")

[constraint_value(
    name = system,
    constraint_setting = ":os",
) for system in SYSTEMS.split(" ")]

alias(
    name = "macos",
    actual = ":osx",
)
