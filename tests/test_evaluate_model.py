"""`visiontool eval` on a shipped model."""

import shutil

import pytest

ESPRESSO, GOLDFISH = "967", "001"  # ImageNet's class indices


@pytest.fixture
def numbered(photos, tmp_path):
    """A cup of coffee under its right class, and a cat under a wrong one."""
    for folder, name in (ESPRESSO, "coffee.png"), (GOLDFISH, "chelsea.png"):
        (tmp_path / folder).mkdir()
        shutil.copy(photos / name, tmp_path / folder)
    return tmp_path


def test_a_model_is_scored_and_an_unreadable_image_counts_against_it(cli, numbered):
    whole = (numbered / ESPRESSO / "coffee.png").read_bytes()
    (numbered / ESPRESSO / "damaged.png").write_bytes(whole[:2000] + bytes(9000) + whole[11000:])
    outcome = cli("eval", "classify", numbered, "--json", status=1)
    assert "damaged.png" in outcome.stderr
    per_class = outcome.records[0]["per_class"]
    assert {name: row["top5"] for name, row in per_class.items()} == {
        "001 goldfish": 0,
        "967 espresso": 0.5,
    }


def test_a_model_that_knows_none_of_the_classes_is_refused(cli, numbered):
    (numbered / ESPRESSO).rename(numbered / "scratched")
    assert "None of the data set's classes" in cli("eval", "classify", numbered, status=2).stderr


def test_a_model_of_another_task_is_refused(cli, numbered):
    assert "classify model" in cli("eval", "tag", numbered, "--model", "imagenet", status=2).stderr
