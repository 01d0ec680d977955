# For pypto-gym's master as of January 2027. No test has run under these rules on an NPU.
# Its `soc` and `world_size` marks choose chips and cards; dukou adds --cards-per-case and --device.
# The runners' environment needs pypto, pytest-xdist, pytest-forked and pytest 8: pytest-forked 1.7.5 fails under 9.2.
#
# Tests run in the default mode, `jit`, which compiles each kernel from the checkout. There is no `build`, since
# build_ci.py needs the network. So nothing here compiles op_host/ or torch_extension/: keep that job of the pipeline.
tests:
  socs: [A2, A5]
  environment: pypto
  # pytest.ini's `testpaths`, with ops/pro, which the pipeline tests on an A5, and the tests of the shared helpers.
  files: ["ops/**/tests/**/test_*.py", "tests/**/test_*.py"]
  args: [--forked]              # the compiler's state is global to a process

  exclude:
    # Scripts and helpers that define no test.
    - ops/pro/experimental/flex_attention/tests/test_flex_attention_perf.py
    - ops/pro/experimental/quant_*_mxfp8/tests/test_quant_*matmul_mxfp8*.py
    - ops/tensor/gemma4_31b_it/attn_softmax/tests/test_attn_softmax.py
    - ops/tensor/gemma4_31b_it/gqa_decode_attn/tests/test_gqa_decode_attn.py
    - ops/tensor/ling_3_0_flash/chunk_kda/tests/test_inputs.py
    # These need the installed package, or what its build downloads.
    - ops/pro/deepseek_v4_1/*/tests/test_*aclgraph*.py
    - ops/pro/deepseek_v4_1/*/tests/test_static_kernel_compile.py
    - ops/pro/deepseek_v4_1/atten_epilogue/tests/test_atten_epilogue.py
    - ops/pro/deepseek_v4_1/mixed_quant_sparse_flash_mla_metadata/tests/**
    - ops/pro/deepseek_v4_1/quant_sparse_lightning_indexer/tests/test_quant_sparse_lightning_indexer.py
    - tests/unit/test_run_install.py

  ignore: ["docs/**", "**/*.md", "**/*.png", ".gitcode/**", "cannbot-skills/**", LICENSE, OAT.xml]

  # An operator is a directory with op_kernel/ and tests/, one to three levels below ops/tensor or ops/pro.
  map:
    "ops/{api}/{a}/op_kernel*/**": ["ops/{api}/{a}/tests/**"]
    "ops/{api}/{a}/{b}/op_kernel*/**": ["ops/{api}/{a}/{b}/tests/**"]
    "ops/{api}/{a}/{b}/{c}/op_kernel*/**": ["ops/{api}/{a}/{b}/{c}/tests/**"]

  # For what no footprint explains: the unit tests, which need no card, and the tests for the path.
  fallback: ["tests/unit/**"]
  fallback_map:
    "ops/{api}/{a}/**": ["ops/{api}/{a}/tests/**"]
    "ops/{api}/{a}/{b}/**": ["ops/{api}/{a}/{b}/tests/**"]
    "ops/{api}/{a}/{b}/{c}/**": ["ops/{api}/{a}/{b}/{c}/tests/**"]
    "ops/{api}/{a}/*.py": ["ops/{api}/{a}/**"]
    "src/pypto_gym/transformers/minimax_m3/**": ["ops/tensor/minimax/tests/minimax_m3/**"]
    "tests/common/**": ["tests/common/**", "ops/pro/**"]
    "tests/ops/tensor/**": ["ops/tensor/**"]
    "tools/**": ["tests/tools/**"]
    "pytest.ini": ["**"]

  overrides:
    "tests/unit/**": {socs: [cpu]}
    "ops/tensor/minimax/**": {env: {PYTHONPATH: "{root}/src"}}
