"""The benchmark of experiments gives minibert and transformers the same work."""

from experiments.benchmark import study


def test_both_libraries_get_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "SUBJECTS", study.SUBJECTS[:1])
    monkeypatch.setattr(study, "PLACES", study.PLACES[:2])
    tasks = study.measure("bert-tiny", tmp_path, rounds=0)["tasks"]
    assert tasks["patching"]["difference"] < 1e-4 and tasks["likelihood"]["difference"] < 1e-3
    assert tasks["ablation"]["difference"] > 0.1 and tasks["replacement"]["difference"] > 0.1
