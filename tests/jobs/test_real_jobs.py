"""Real jobs between processes on loopback."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import zoo
from support.organisations import (
    FEATURES,
    Organisations,
    example,
    expected_values,
    margins,
    write_example,
)
from support.processes import Command, free_port, run

import veilshap
from veilshap.jobs.job import column_terms
from veilshap.jobs.jobfile import read_job

WALK_THROUGH = Path(__file__).parents[2] / "docs" / "across-organisations.md"


def test_the_documented_walk_through(tmp_path):
    text = WALK_THROUGH.read_text().replace("\\\n", "")
    text = text.replace("veil.lender.example:7441", f"127.0.0.1:{free_port()}")
    steps = re.findall(r"^(clinic|lender)\$ veilshap (.*)", text, re.MULTILINE)
    folders = {name: tmp_path / name for name in ("clinic", "lender")}
    for folder in folders.values():
        folder.mkdir()
    write_example(folders["lender"], folders["clinic"])
    *set_up, (first, waits), (second, joins) = [(folders[n], shlex.split(s)) for n, s in steps]
    for folder, arguments in set_up:
        assert run(folder, *arguments).status == 0
        for public in [*folder.glob("*.crt"), *folder.glob("*.toml")]:
            for other in folders.values():
                (other / public.name).write_text(public.read_text())
    waiting = Command(first, *waits)
    waiting.await_line("Waiting for")
    assert (run(second, *joins).status, waiting.end().status) == (0, 0)

    _, rows, background = example()
    table = pd.read_csv(folders["clinic"] / "shap.csv")
    np.testing.assert_allclose(table.iloc[:, :3], expected_values(rows, background), atol=1e-5)
    receipt = json.loads((folders["clinic"] / "shap.receipt.json").read_text())
    assert receipt["job_digest"] == read_job(folders["lender"] / "job.toml").digest().hex()
    assert (receipt["security"], receipt["rows"]) == ("active", 3)
    assert receipt["background"]["rows"] == {"clinic": 4}
    assert (folders["clinic"] / "clinic.key").stat().st_mode & 0o077 == 0
    assert not list(folders["lender"].glob("shap*"))


def test_an_identity_is_never_overwritten(tmp_path):
    assert run(tmp_path, "identity", "clinic").status == 0
    key = (tmp_path / "clinic.key").read_text()
    assert "exists already" in run(tmp_path, "identity", "Clinic").error
    assert "no party name" in run(tmp_path, "identity", "../clinic").error
    assert (tmp_path / "clinic.key").read_text() == key


def test_batches_share_one_preparation_and_one_row_limit(tmp_path):
    teams = Organisations(tmp_path, recipients=["clinic", "lender"], max_rows=4)
    _, rows, background = example()
    lender = teams.start("lender")
    with veilshap.connect(teams.job("clinic"), name="clinic") as party:
        first = party.explain(data=rows[:2], background=background)
        with pytest.raises(veilshap.InputError, match="max_rows"):
            party.explain(data=rows)
        with pytest.raises(veilshap.InputError, match='no column "age"'):
            party.explain(data=rows[FEATURES[1:]])
        with pytest.raises(veilshap.InputError, match="fixed by the first batch"):
            party.explain(data=rows[2:], background=rows)
        second = party.explain(data=rows[2:], background=background)
    assert lender.end().status == 0

    values = np.concatenate([first.values, second.values])
    np.testing.assert_allclose(values, expected_values(rows, background), atol=1e-5)
    assert first.receipt.run_id == second.receipt.run_id
    theirs = pd.read_csv(teams.folders["lender"] / "out.csv", float_precision="round_trip")
    np.testing.assert_array_equal(theirs.iloc[:, :3], values)


def test_a_model_owner_in_python_gets_nothing(tmp_path):
    teams = Organisations(tmp_path, task="predict", background=None)
    model, rows, _ = example()
    clinic = teams.start("clinic")
    clinic.await_line("Waiting for lender at 127.0.0.1")
    with veilshap.connect(teams.job("lender"), name="lender") as party:
        with pytest.raises(veilshap.InputError, match="to predict, not to explain"):
            party.explain(model=model)
        assert party.predict(model=model) is None
    assert clinic.end().status == 0
    table = pd.read_csv(teams.folders["clinic"] / "out.csv")
    np.testing.assert_allclose(table["proba_1"], 1 / (1 + np.exp(-margins(rows))), atol=1e-6)


def test_a_peer_learns_only_that_the_data_owner_withdrew(tmp_path):
    teams = Organisations(tmp_path, task="predict", background=None)
    lender = teams.start("lender")

    def send_a_good_batch_and_a_bad_one():
        with veilshap.connect(teams.job("clinic"), name="clinic") as party:
            party.predict(data=example()[1][:1])
            party.predict(data=example()[1][:1].assign(age="ancient"))

    with pytest.raises(veilshap.InputError, match="ancient"):
        send_a_good_batch_and_a_bad_one()
    ended = lender.end()
    assert ended.status == 3
    assert ended.error == (
        "error: clinic withdrew, because it cannot use one of its own files or options"
    )


def test_three_parties_and_a_model_with_categories(tmp_path):
    case = zoo.case("xgboost-categories")
    names = ("clinic", "helper", "lender")
    columns = column_terms(case.model.schema)
    assert columns["categories"]
    teams = Organisations(
        tmp_path, names, security="active", background=None, path_dependent=True, **columns
    )
    rows = case.table[:4]
    others = [teams.start("helper"), teams.start("lender", "--model", case.save(tmp_path))]
    with veilshap.connect(teams.job("clinic"), name="clinic") as party:
        explanation = party.explain(data=rows)
    assert [other.end().status for other in others] == [0, 0]
    raw = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(raw, case.library_raw(rows).ravel(), atol=1e-5)
    assert pd.DataFrame(explanation.display_data).equals(pd.DataFrame(rows.to_numpy(object)))
