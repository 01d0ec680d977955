# For Ascend/pytorch's master as of January 2027. Owners and thresholds come from the community's sig-info.yaml.
# The rules follow the repository's scripts and history. No test has run under them on an NPU.
tests:
  socs: [A2]
  # One torch version for a branch. On 2.13 the version marks leave tests in every file; on 2.16 they skip 93 files.
  # Change it together with CI_VERSION_MIN, CI_VERSION_MAX and op-plugin's test_v2r13_ops.
  environment: torch2.13
  style: script
  cwd: test
  args: [-v]
  timeout: 4800
  env:
    PYTHONPATH: "{root}/build/packages:{root}/test"
    CI_VERSION_MIN: "2.13"      # @runIfVersion reads these, never torch's version
    CI_VERSION_MAX: "2.13"
    HCCL_CONNECT_TIMEOUT: 480
  disabled_tests: test/unsupported_test_cases/.pytorch-disabled-tests.json
  generic_without_card: true
  lfs_exclude: ["third_party/**/*.png"]   # about 2,450 figures in the docs of CANN's submodules

  # Not the tests of other submodules, nor op-plugin's for other torch versions.
  files:
    - test/**/test_*.py
    - third_party/op-plugin/test/core_tests/test_*.py
    - third_party/op-plugin/test/test_base_ops/test_*.py
    - third_party/op-plugin/test/test_custom_ops/test_*.py
    - third_party/op-plugin/test/test_dvm/test_*.py
    - third_party/op-plugin/test/test_v2r13_ops/test_*.py

  exclude:
    # Too slow for every PR: request one with /test.
    - test/api_supplement/**
    - test/test_ops.py
    - test/test_ops_*gradients.py
    - test/test_*ary_ufuncs.py
    - test/test_modules.py
    - test/test_reductions.py
    # These import files of upstream PyTorch (test/testfiles_synchronized.txt), which a checkout lacks.
    - test/test_jit.py
    - test/test_jit_autocast.py
    - test/test_jit_fuser*.py
    - test/jit/test_[!js]*.py   # they run only through test/test_jit.py
    - test/functorch/test_eager_transforms.py
    - test/onnx/test_models.py
    - test/onnx/test_pytorch_onnx_onnxruntime_npu.py
    - test/onnx/test_utility_funs.py
    # These run through the file that `map` names.
    - test/fx/test_dce_pass.py
    - test/fx/test_future.py
    - test/fx/test_fx_const_fold.py
    - test/fx/test_pass_infra.py
    - test/fx/test_source_matcher_utils.py
    - test/optim/test_lrscheduler.py
    - test/optim/test_optim.py
    - test/optim/test_swa_utils.py
    # As scripts, these report no test.
    - test/bottleneck_test/**
    - test/npu/test_uce.py
    - test/optim/test_*_muon.py
    - test/test_namedtensor.py
    - test/test_native_mha.py
    # This needs the extensions that test/run_test.py installs first.
    - test/cpp_extensions/test/test_cpp_extensions_aot.py
    # Every test of these is for an A1 or a 310P, so a run would wait for such a runner.
    - test/contrib/test_matmul_transpose.py
    - test/custom_ops/test_npu_bounding_box_encode.py
    - test/custom_ops/test_npu_ifmr.py
    - test/custom_ops/test_npu_stride_add.py
    - test/npu/test_aoe.py
    - third_party/op-plugin/test/test_custom_ops/test_atb_flash_attention_v3.py
    - third_party/op-plugin/test/test_custom_ops/test_atb_paged_attention_splitfuse_v2.py
    - third_party/op-plugin/test/test_custom_ops/test_npu_batch_gather_matmul.py
    # Only for an A5. In the core suite, it would make most runs wait for one.
    - test/npu/test_inf_nan_mode.py
    # The repositories' own pipelines omit these on an A2.
    - test/distributed/test_allgather_base.py
    - test/distributed/test_allgather_into_tensor.py
    - test/distributed/test_reduce_scatter_base.py
    - test/distributed/test_reduce_scatter_tensor.py
    - test/distributed/test_register_sharding.py
    - third_party/op-plugin/test/test_base_ops/test_adaptive_max_pool2d_backward.py
    - third_party/op-plugin/test/test_base_ops/test_conv_transpose2d_backward.py
    - third_party/op-plugin/test/test_base_ops/test_foreach_norm.py   # test_v2r13_ops has its replacement
    - third_party/op-plugin/test/test_base_ops/test_gru_true.py
    - third_party/op-plugin/test/test_custom_ops/test_incre_flash_attention.py
    - third_party/op-plugin/test/test_custom_ops/test_npu_ffn.py

  ignore:
    - "**/*.md"
    - "**/*.png"
    - "**/.devcontainer/**"
    - "**/.gitcode/**"
    - "**/LICENSE"
    - "**/OWNERS"
    - "**/docker/**"
    - "**/docs/**"
    - .github/**
    - benchmarks/**
    - examples/**
    - figures/**
    - test/api_supplement/config/**
    - third_party/op-plugin/examples/**

  map:
    "test/fx/test_*.py": [test/test_fx.py]
    "test/optim/test_*.py": [test/test_optim.py]

  # For native code, and for Python until its footprints are recorded: the core suite, and the tests for the path.
  fallback: ["test/npu/**"]
  fallback_map:
    "torch_npu/{module}/**": ["test/{module}/test_*.py", "test/test_{module}.py"]
    "torch_npu/csrc/{module}/**": ["test/{module}/test_*.py", "test/test_{module}.py"]
    "torch_npu/**/{stem}.*": ["test/{stem}/test_*.py", "test/test_{stem}.py"]
    "torch_npu/_inductor/**": ["test/_inductor/**"]
    "torch_npu/**/interface/**": ["test/_inductor/**"]
    "torch_npu/**/distributed/**": ["test/distributed/**"]
    "torch_npu/**/cpp_extension.*": ["test/cpp_extensions/**"]
    "torch_npu/**/*contiguous*/**": ["test/**/*contiguous*.py"]
    "torch_npu/**/{op}KernelNpu*": ["test/**/{op:words}.py"]
    "fxrt/**": ["test/fxrt/**"]
    "third_party/op-plugin/op_plugin/**": ["third_party/op-plugin/test/core_tests/**"]
    "third_party/op-plugin/op_plugin/python/meta/**": [test/test_fake_tensor.py]
    "third_party/op-plugin/op_plugin/ops/dvm/**": ["third_party/op-plugin/test/test_dvm/**"]
    "third_party/op-plugin/**/{op}KernelNpu*": ["**/{op:words}.py"]

  build:
    # Without BUILD_WITHOUT_SHA, the commit is a -D of every object. PYTHONHASHSEED fixes the generated code's order.
    command: >-
      BUILD_WITHOUT_SHA=1 PYTHONHASHSEED=0
      bash ci/build.sh --python="$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')"
    inputs:
      - torch_npu/csrc/**
      - torch_npu/**/*.cpp
      - torch_npu/**/*.h
      - torchnpugen/**
      - fxrt/cmake/**
      - fxrt/fxrt/**
      - fxrt/third_party/**
      - third_party/**
      - cmake/**
      - tools/setup_helpers/**
      - "**/CMakeLists.txt"
      - ci/build.sh
      - generate_code.sh
      - pyproject.toml
      - setup.cfg
      - setup.py
    outputs:
      - build/packages/**       # torch_npu, torchnpugen, and the egg-info with torch's entry points
      - third_party/acl/inc/acl/**   # copied from submodules; the allocator tests compile against them

  overrides:
    "test/distributed/**":
      cards: 2                  # tests that ask for 4 or 8 get them
      env: {WORLD_SIZE: "{cards}", BACKEND: hccl, TEMP_DIR: "{tmp}", INIT_METHOD: "env://"}
    "test/api_supplement/**": {style: pytest, env: {RUN_SUPPLEMENT_API_TESTS: 1}}
    "third_party/op-plugin/test/**": {cwd: third_party/op-plugin/test}
    # These have no __main__ block, or one that starts pytest in another process.
    "test/_inductor/test_sink_pointwise_cat_pass.py": {style: pytest}
    "test/_inductor/test_triton_extension_cxx_standard.py": {style: pytest}
    "test/_inductor/triton_experimental/test_import_lazy_device_queries.py": {style: pytest}
    "test/_inductor/triton_experimental/test_te_bucketize_int32_state.py": {style: pytest}
    "test/_inductor/triton_experimental/test_te_fp64_downcast_visibility.py": {style: pytest}
    "test/_inductor/triton_experimental/test_te_rev_fallback_layout.py": {style: pytest}
    "test/_inductor/triton_experimental/test_te_safe_softmax.py": {style: pytest}
    "test/dynamo/test_sources.py": {style: pytest}
    "test/fx/test_fx_split.py": {style: pytest}
    "third_party/op-plugin/test/test_custom_ops/test_npu_moe_token_permute_and_unpermute_backward.py": {style: pytest}
