import pytest

from handlers.policy import check_file
from tests.rules.helpers import ROBOT, logins, owners, policy


@pytest.fixture
def sample(shared):
    return lambda name: (shared / "samples" / "ownership" / name).read_bytes()


def test_every_sample_loads(shared):
    files = [file for file in (shared / "samples" / "ownership").iterdir() if "bot-review" not in file.name]
    assert len(files) >= 14
    assert [each for file in files for each in check_file(file.name, file.read_bytes()) if each.is_error] == []


@pytest.fixture
def ascend(sample):
    return {
        "FrameworkPTAdapter/sigs/pytorch/sig-info.yaml": sample("ascend-pytorch.sig-info.yaml"),
        "FrameworkPTAdapter/org-info.yaml": sample("ascend-pytorch.org-info.yaml"),
        "MindSeriesSDK/sigs/MindSeriesSDK/sig-info.yaml": sample("ascend-sdk.sig-info.yaml"),
    }


def test_the_modules_of_pytorch_pr_32904(sample, ascend):
    ownership = owners({"OWNERS": sample("ascend-pytorch.OWNERS")}, ascend, repo="Ascend/pytorch")
    root = ownership.module_of("torch_npu/csrc/aten/common/CopyKernel.cpp")
    test = ownership.module_of("test/npu/test_copy.py")
    voters = logins("user007 user025 user038")
    assert (root.name, root.reviewers & voters, root.committers & voters) == (
        "repo-Ascend/pytorch",
        logins("user007 user025"),
        {"user007"},
    )
    assert (test.name, test.reviewers & voters, test.committers & voters) == ("test", voters, {"user007"})
    assert (test.lgtm_need, test.approve_need) == (2, 1)
    assert "user028" in ownership.module_of("torch_npu/_inductor/a.py").committers
    assert ownership.spelling("user028") == "usEr028"


def test_ascend_sdk(ascend):
    ownership = owners(None, ascend, repo="Ascend/faiss", branch="branch_v26.0.0")
    assert ownership.root.committers == logins("user068 user069 user070 user071 user072")
    assert (len(ownership.root.reviewers), ownership.keepers) == (15, logins("user083 user071"))
    assert ownership.display_name("USER074") == "用户007"
    apps = owners(None, ascend, repo="Ascend/mindsdk-referenceapps")
    assert apps.module_of("AgentSDK/data_generation_platform/a").reviewers == {"user084"}


def test_ascend_community(ascend):
    ownership = owners(None, ascend, repo="Org/community")
    committee = ownership.module_of("FrameworkPTAdapter/org-info.yaml").committers
    assert committee == logins("user_001 user002 user007 user005 user003")
    maintainers = ownership.module_of("FrameworkPTAdapter/sigs/pytorch/sig-info.yaml").committers
    assert maintainers == logins("user002 user003 user007 user005 user025 user010 user060")


def test_cann(sample):
    community = {
        "CANN/sigs/ops-transformer/sig-info.yaml": sample("cann-ops-transformer.sig-info.yaml"),
        "CANN/org-info.yaml": sample("cann.org-info.yaml"),
        "CANN/sigs/shared_config.yaml": sample("cann.shared_config.yaml"),
    }
    ownership = owners(None, community, repo="CANN/ops-transformer")
    assert ownership.root.committers == logins("user093 user_094 user095 user096 user-097")
    assert ownership.module_of("attention/fia/op_api/aclnn_fia.h").committers == logins("user085 user-086")
    assert ownership.module_of(".gitsubmodule").committers == logins("user156 user244 user249")
    expected = {
        "attention/fia/op_api/fia.h": "attention",
        "attention/fia/README.md": "*/*/README.md",
        "attention/fia/deep/README.md": "attention",
        "attention/common/op_kernel/memcopy/a.h": "attention/common/op_kernel/memcopy",
        "experimental/moe/a.cpp": "experimental/moe",
        "README.md": "README.md",
    }
    assert {path: ownership.module_of(path).name for path in expected} == expected
    release = owners(None, community, repo="cann/ops-transformer", branch="9.1.0-beta.2")
    assert release.root.committers == logins("user_242 user-243 user244 user_245 user-047 user158")
    assert release.module_of(".gitsubmodule").committers == {"user244"}


def test_openeuler_uses_the_id_of_the_forge_at_hand(sample):
    community = {"sig/Computing/sig-info.yaml": sample("openeuler-computing.sig-info.yaml")}
    place = {"repo": "src-openeuler/boost", "branch": "Multi-Version_ray_openEuler-22.03-LTS-SP4"}
    both = logins("user_250 user253 user254 user_255")
    assert owners(None, community, **place).root.committers == both | {"user252"}
    assert owners(None, community, **place, forge="gitee").root.committers == both | logins("user251 user256")
    assert owners(None, community, **place).keepers == {"user260"}
    assert owners(None, community, **place, forge="github").everyone == set()


def test_opengauss(sample):
    community = {"sigs/OM/sig-info.yaml": sample("opengauss-om.sig-info.yaml")}
    result = policy(None, community, repo="opengauss/openGauss-OM")
    assert result.ownership.root.committers == logins("user261 user262 user264 user266 user271 user_274")
    assert len(result.warnings) == 4
    assert owners(None, community, repo="opengauss/openGauss-server").everyone == logins("user261 user262")
    files = {"OWNERS": sample("opengauss-certification.OWNERS")}
    assert owners(files, repo="opengauss/compatible-certification").committers == logins(
        "user-275 user279 user278 user_270"
    )
    assert len(owners(files, repo="opengauss/training-partner-certification").committers) == 9
    assert len(owners(files, repo="opengauss/unlisted").committers) == 11


def test_owners_files(sample):
    pytorch = owners({"OWNERS": sample("ascend-pytorch.OWNERS")}).root
    assert (len(pytorch.committers), "user_319" in pytorch.reviewers - pytorch.committers) == (15, True)
    lite = owners({"OWNERS": sample("mindspore-lite-root.OWNERS")})
    few = logins("user287 user_288 user289 user_290")
    assert lite.module_of("README.md").committers == lite.module_of("version.txt").committers == few
    assert lite.module_of("docs/a.md").committers == few | logins("user285 user006 user286")
    prow = owners({"pkg/OWNERS": sample("kubernetes-prow.OWNERS")})
    assert prow.module_of("pkg/a.go").committers == logins("user320 user321 user-324 user325 user326")
    assert (len(prow.everyone), prow.root.reviewers) == (10, set())


def test_codeowners(sample):
    ownership = owners({".github/CODEOWNERS": sample("vllm-ascend.CODEOWNERS")})
    expected = {
        "Dockerfile.a3": {"user339"},
        "docs/a.md": logins("user340 user342"),
        "vllm_ascend/device_allocator/a.py": {"user344"},
        "vllm_ascend/distributed/kv_transfer/kv_pool/kv_offload/a.py": {"user315"},
        "vllm_ascend/core/a.py": set(),
    }
    assert {path: ownership.module_of(path).committers for path in expected} == expected


def test_robot_yaml(sample):
    result = policy({ROBOT: sample("cann-catlass.robot.yaml")})
    assert [len(rule.operators) for rule in result.rules.require_labels] == [1, 1, 1, 1, 11]
    assert [(rule.label, rule.operators) for rule in result.rules.block_labels] == [("needs-issue", set())]
    assert [finding.line for finding in result.warnings] == [12]
