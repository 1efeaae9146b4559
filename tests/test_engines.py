"""Both engines against the fp32 reference, and what they do when things go wrong."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import needs_cuda

from visiontool import Predictor
from visiontool.core.files import trim
from visiontool.core.parallel import allowed_cores

AVX2 = {"OV_CPU_MAX_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}  # either alone is no real CPU


@pytest.fixture(scope="module")
def reference(photos):
    return list(Predictor(device="cpu", precision="fp32").stream(photos))


@pytest.mark.parametrize(
    ("options", "environment"),
    [
        pytest.param(["--device", "cpu"], {}, id="int8"),
        pytest.param(["--device", "cpu"], AVX2, id="int8 without VNNI"),
        pytest.param(["--device", "cuda"], {}, id="cuda", marks=needs_cuda),
    ],
)
def test_the_fast_paths_agree_with_fp32(cli, photos, reference, options, environment):
    records = cli("run", photos, *options, env=os.environ | environment).records
    for record, exact in zip(records, reference, strict=True):
        for task, found in exact.results.items():
            for best in found[:1]:
                fast = next(other for other in record[task] if other["label"] == best.label)
                assert fast["score"] == pytest.approx(best.score, abs=0.15)
                assert fast.get("box", []) == pytest.approx(best.box or [], abs=25)
                assert fast.get("area", 0) == pytest.approx(best.area or 0, rel=0.15)


def test_a_record_does_not_depend_on_the_images_before_it(cli, photos):
    paths = sorted(photos.iterdir())
    forwards, backwards = (cli("run", *paths[::way], "--device", "cpu").records for way in (1, -1))
    assert forwards == backwards[::-1]


def test_a_warm_run_imports_no_torch(cli, photos):
    cli("run", photos / "astronaut.png", "--device", "cpu")
    profiled = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    log = cli("run", photos / "astronaut.png", "--device", "cpu", env=profiled).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "openvino" in imported and "torch" not in imported


def test_two_first_runs_at_once_and_a_cache_cut_short(cli, photos, tmp_path):
    def classify(_=None):
        environment = os.environ | {"VISIONTOOL_CACHE": str(tmp_path)}
        return cli("classify", photos, "--device", "cpu", env=environment)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(classify, range(2))
    [blob] = (tmp_path / "compiled").iterdir()
    os.truncate(blob, blob.stat().st_size // 2)
    rebuilt, warm = classify(), classify()
    assert "Compiling" in rebuilt.stderr and "Compiling" not in warm.stderr
    assert first.records == second.records == rebuilt.records == warm.records


def test_a_home_that_cannot_be_written_to_gets_a_temporary_cache(tmp_path):
    (tmp_path / "home").write_text("a file, which stops even root")
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    program = "from visiontool.core.files import cache_dir; print(cache_dir())"
    folder = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert folder.startswith(str(tmp_path / "visiontool-"))


def test_no_network_on_the_first_run_is_one_clear_line(cli, photos, tmp_path):
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path),
        "VISIONTOOL_CACHE": str(tmp_path),
    }
    outcome = cli("classify", photos, env=os.environ | offline, status=2)
    assert "Cannot download timm/resnet50" in outcome.stderr.splitlines()[-1]


@pytest.mark.parametrize("option", [("--device", "cuda:99"), ("--precision", "int3")])
def test_an_impossible_engine_is_refused(cli, photos, option):
    assert option[0] in cli("detect", photos, *option, status=2).stderr


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "100000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_cores_follow_a_containers_quota(tmp_path, files, limited):
    unlimited = allowed_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert allowed_cores(tmp_path) == (1 if limited else unlimited)


def test_a_cache_loses_its_oldest_files_first(tmp_path):
    for age, name in enumerate("abc"):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    trim(tmp_path, 25)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "b"]
