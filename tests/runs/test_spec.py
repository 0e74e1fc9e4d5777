import dataclasses

import pytest

from rctlib import annotators, catalogue
from rctlib.runs import spec
from rctlib.runs.profiles import LAPTOP, PROFILES
from rctlib.runs.store import Store
from rctlib.support import files


def test_every_shipped_record_is_whole_and_still_has_its_name():
    records = Store().records()
    assert len(records) == len(list((files.PROJECT / "results").glob("*.json"))) > 0
    assert all(spec.from_json(record["spec"]).id == record["id"] for record in records)


def test_the_hash_ignores_what_cannot_change_the_result():
    assert LAPTOP.robust("cifar", "madry", "cnn13", trades_lambda=6) == LAPTOP.robust("cifar", "madry", "cnn13")
    assert (
        LAPTOP.annotator("cifar", "vanilla-co-training", lambda2=3).id
        == LAPTOP.annotator("cifar", "vanilla-co-training").id
    )
    assert LAPTOP.mining("uniform", 32, alpha=1).id == LAPTOP.mining("uniform", "32").id
    assert len({LAPTOP.robust("cifar", "trades", "cnn13", eps=eps).id for eps in ("8/255", 8 / 255)}) == 1


@pytest.mark.parametrize(
    "run",
    [
        LAPTOP.annotator("cifar", "deep-co-training", pool=100),
        LAPTOP.robust("cifar", "trades", "cnn13", pool=100),
        LAPTOP.mining("priority", 32),
    ],
)
def test_the_hash_covers_every_number_that_is_kept(run):
    settings = {name: value for name, value in run.to_json().items() if name != "kind"}
    for name, value in settings.items():
        if type(value) in (int, float):
            other = run.of(**settings | {name: value + 2 if type(value) is int else value / 2 + 0.013})
            assert (other.id == run.id) == (name == "muon_lr"), name


def test_a_method_is_the_same_by_name_and_as_an_object():
    named = LAPTOP.annotator("cifar", "deep-co-training", lambda2="1/4")
    assert named == LAPTOP.annotator("cifar", annotators.DeepCoTraining(lambda2=0.25))
    assert named.to_json()["lambda2"] == 0.25 and "threshold" not in named.to_json()
    with pytest.raises(TypeError, match="lamda2"):
        LAPTOP.annotator("cifar", "deep-co-training", lamda2=1)


def test_a_setting_is_declared_in_one_file():
    assert [path.name for path in files.PACKAGE.rglob("*.py") if "lambda2" in path.read_text("utf-8")] == [
        "cotraining.py"
    ]


def test_the_hash_covers_data_version_and_parent(monkeypatch):
    def run():
        return LAPTOP.robust("cifar", "madry", "cnn13", LAPTOP.annotator("cifar", "fixmatch")).id

    ids = [run()]
    monkeypatch.setattr(annotators.FixMatch, "version", 2)
    ids.append(run())
    monkeypatch.setitem(catalogue.DATA, "cifar10", catalogue.DATA["cifar10"]._replace(fingerprint="other"))
    assert len({*ids, run()}) == 3


def test_a_new_option_at_its_default_leaves_the_hash_alone():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(spec.Mining):
        extra: int = 3

    settings = {"data": "cifar10", "sampling": "uniform", "images": 100}
    assert Later(**settings).id == spec.Mining(**settings).id != Later(**settings, extra=4).id


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_specs_round_trip(profile):
    run = profile.evaluation(
        profile.robust("svhn", "trades", "cnn13", profile.annotator("svhn", "self-training")), "pgd-5"
    )
    assert spec.from_json(run.to_json()) == run


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"labelled": 60_000}, "more than the 50,000"),
        ({"eps": -1}, "eps"),
        ({"eps": 8}, "8/255"),
        ({"tuning": True}, "45,000"),
    ],
)
def test_impossible_requests_fail_at_once(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LAPTOP.robust("cifar", "madry", "cnn13", **settings)
