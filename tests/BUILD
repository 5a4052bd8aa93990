load("@rules_cc//cc:defs.bzl", "cc_test")
load("@rules_python//python:defs.bzl", "py_binary", "py_library")
load(":defs.bzl", "pytest_file")

py_library(
    name = "support",
    srcs = [
        "arena.py",
        "cases.py",
        "conftest.py",
        "graphs.py",
        "linear_cases.py",
        "manual.py",
        "memory.py",
        "oracle.py",
        "sample_launches.py",
        "sort_cases.py",
    ],
    deps = [
        "//py/sortilege",
        "//tools/bench:memory",
        "//tools/bench:random_calls",
        "//tools/bench:rows",
        "//tools/bench:values",
    ],
)

py_binary(
    name = "make_warper_cases",
    srcs = ["make_warper_cases.py"],
)

genrule(
    name = "warper_cases",
    srcs = [":gpt2_logits"],
    outs = ["warper_cases.pt"],
    cmd = "$(execpath :make_warper_cases) --logits=$< --output=$@",
    tools = [":make_warper_cases"],
)

genrule(
    name = "gpt2_logits",
    outs = ["gpt2_logits.pt"],
    cmd = "$(execpath //tools/bench:save_logits) --model=openai-community/gpt2 --rows=6 --output=$@",
    # It downloads the model once, into Hugging Face's usual cache.
    tags = [
        "no-sandbox",
        "requires-network",
    ],
    tools = ["//tools/bench:save_logits"],
)

pytest_file(name = "arguments_test")

pytest_file(name = "careless_test")

pytest_file(name = "compile_test")

pytest_file(
    name = "distributed_test",
    data = ["//:manual"],
)

pytest_file(
    name = "distribution_test",
    data = [":gpt2_logits"],
)

pytest_file(
    name = "docs_test",
    data = ["//:manual"],
)

pytest_file(
    name = "filters_test",
    data = [
        ":gpt2_logits",
        ":warper_cases",
    ],
)

pytest_file(
    name = "flashinfer_peer_test",
    cpu = False,
)

pytest_file(name = "flashinfer_test")

pytest_file(
    name = "generate_pretrained_test",
    data = ["//:manual"],
    downloads = True,
    gpu = False,
    deps = ["//py/examples:generate"],
)

pytest_file(name = "generate_test")

pytest_file(
    name = "headline_test",
    data = ["//:manual"],
    gpu = False,
    deps = ["//tools/bench:figures"],
)

pytest_file(name = "invalid_rows_test")

pytest_file(name = "layout_test")

pytest_file(name = "leaderboards_test")

pytest_file(name = "linear_arguments_test")

pytest_file(name = "linear_autograd_test")

pytest_file(name = "linear_compile_test")

pytest_file(
    name = "linear_kernel_test",
    cpu = False,
)

pytest_file(name = "linear_layout_test")

pytest_file(name = "linear_modules_test")

cc_test(
    name = "linear_plan_test",
    size = "small",
    srcs = ["linear_plan_test.cc"],
    linkstatic = True,
    deps = ["//cuda/linear:plan"],
)

pytest_file(
    name = "linear_streams_test",
    cpu = False,
)

pytest_file(name = "linear_test")

pytest_file(name = "logprobs_test")

pytest_file(
    name = "package_test",
    data = [
        "//:bundle",
        "//:wheel",
        "//tools/wheel:backend.py",
    ],
    gpu = False,
)

pytest_file(
    name = "portable_test",
    gpu = False,
)

pytest_file(name = "randomness_test")

pytest_file(name = "repeats_test")

pytest_file(
    name = "sample_cut_test",
    cpu = False,
)

pytest_file(
    name = "sample_kernel_test",
    cpu = False,
)

cc_test(
    name = "select_plan_test",
    size = "small",
    srcs = ["select_plan_test.cc"],
    linkstatic = True,
    deps = ["//cuda/select:plan"],
)

pytest_file(name = "sampling_repeats_test")

pytest_file(name = "soak_test")

pytest_file(name = "sort_arguments_test")

pytest_file(name = "sort_compile_test")

pytest_file(
    name = "sort_kernel_test",
    cpu = False,
)

cc_test(
    name = "sort_plan_test",
    size = "small",
    srcs = ["sort_plan_test.cc"],
    linkstatic = True,
    deps = ["//cuda/sort:plan"],
)

pytest_file(
    name = "sort_rows_test",
    cpu = False,
)

pytest_file(
    name = "sort_streams_test",
    cpu = False,
)

pytest_file(name = "sort_test")

pytest_file(
    name = "stable_sort_kernel_test",
    cpu = False,
)

pytest_file(
    name = "stable_sort_layout_test",
    cpu = False,
)

pytest_file(
    name = "stable_sort_plan_test",
    gpu = False,
)

pytest_file(
    name = "stable_sort_streams_test",
    cpu = False,
)

pytest_file(name = "stable_sort_test")

pytest_file(name = "stable_sort_upstream_test")

pytest_file(name = "streams_test")

pytest_file(
    name = "tables_test",
    data = ["//:manual"],
    gpu = False,
    deps = ["//tools/bench:figures"],
)

filegroup(
    name = "bundle_files",
    srcs = glob(["*.py"]) + [
        ":gpt2_logits",
        ":warper_cases",
    ],
    visibility = ["//:__pkg__"],
)
