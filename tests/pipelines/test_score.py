import csv

from mmsign.models import model
from mmsign.pipelines import score


def test_the_reported_trials_get_one_score_on_any_number_of_threads(outside_data, tmp_path, monkeypatch):
    answers = []
    for threads in (1, 4, 4, 4):
        monkeypatch.setattr("mmsign.pipelines.runtime.local_jobs.cores", lambda threads=threads: threads)
        model._load_installed.cache_clear()
        score.score_trials(outside_data / "reports/radar/race/trials.csv", tmp_path / "out.csv", model.ModelChoice())
        answers += csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert answers[0]["score"] and not answers[0]["error"] and answers == answers[:1] * 4
