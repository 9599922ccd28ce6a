from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from veilshap.errors import InputError
from veilshap.jobs.jobfile import build_job, read_job, render_job
from veilshap.net.identity import Identity

CERTIFICATES = {n: Identity.create(n, timedelta(days=1)).certificate for n in ("clinic", "lender")}

# Version 1 of the format, which every later release must read.
CLEAN = """version = 1
task = "explain"
security = "active"
model = "lender"
data = "clinic"
background = ["clinic"]
recipients = ["clinic"]
max_rows = 100
features = ["age", "größe"]

[parties.clinic]
certificate = "clinic.crt"

[parties.lender]
address = "veil.example.org:7441"
certificate = "lender.crt"
"""

quick = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def read(tmp_path):
    for name, certificate in CERTIFICATES.items():
        (tmp_path / f"{name}.crt").write_text(certificate)

    def read(text, encoding="utf-8"):
        (tmp_path / "job.toml").write_bytes(text.encode(encoding))
        return read_job(tmp_path / "job.toml")

    return read


def test_a_file_typed_by_hand_is_the_same_job(read):
    pasted = CERTIFICATES["clinic"].replace("\n", "\n    ")
    typed = f"""Version = "1"
Task = "Explain"
Max-Rows = 100
model = "Lender"
data = " clinic"
background = "clinic"
recipients = "Clinic"
features = ['age', 'größe',]

[Parties.Lender]
Address = "Veil.Example.org:7441"
certificate = "lender.crt"

[Parties.clinic]
certificate = '''
    {pasted}'''
"""
    assert read(typed.replace("\n", "\r\n"), "utf-8-sig").digest() == read(CLEAN).digest()


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ('"active"', '"passive"', "security"),
        ('recipients = ["clinic"]', 'recipients = ["clinic", "lender"]', "recipients"),
        ('background = ["clinic"]', 'background = ["lender"]', "background"),
        ('"age", "größe"', '"größe", "age"', "features"),
        ("7441", "7442", "parties.lender.address"),
    ],
)
def test_each_change_is_another_job(read, old, new, field):
    clean, changed = read(CLEAN), read(CLEAN.replace(old, new))
    assert clean.digest() != changed.digest()
    assert [key for key, value in clean.terms().items() if changed.terms()[key] != value] == [field]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 2", "version 1, not 2"),
        ("version = 1", "", '"version" is missing'),
        ("max_rows", "max_row", 'no field "max_row". Closest: "max_rows"'),
        ("max_rows = 100", "", '"max_rows" is missing'),
        ("max_rows = 100", "max_rows = 0", "greater than 0"),
        ("max_rows = 100", "max_rows = 100\nMax_Rows = 5", "given twice"),
        ('"active"', '"strong"', "'active' or 'passive'"),
        ('"active"', "“active”", "curly"),
        ('"active"', "active", "line 3"),
        ('"explain"', '"predict"', 'a job to predict has no field "background"'),
        ('"explain"', '"explane"', '"task" must be one of'),
        ('background = ["clinic"]', "", "set either background"),
        ("max_rows = 100", "max_rows = 100\npath_dependent = true", "set either background"),
        ('model = "lender"', 'model = "bank"', 'model: "bank" is none of clinic, lender'),
        ('"größe"', '"age"', '"age" is listed twice'),
        (":7441", "", "HOST:PORT"),
        ('address = "veil.example.org:7441"', "", "clinic and lender have no address"),
        ("lender.crt", "clinic.crt", "the same certificate"),
        ("lender.crt", "gone.crt", "gone.crt"),
        ("lender.crt", "job.toml", "no certificate"),
        ('"lender.crt"', '"lender.crt"\nsecurity = "passive"', "must stand above"),
        ("[parties.clinic]", "[parties.Lender]", "given twice"),
    ],
)
def test_a_mistake_is_named_in_one_line(read, old, new, words):
    with pytest.raises(InputError) as refusal:
        read(CLEAN.replace(old, new))
    assert words in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_another_encoding_is_named(read):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(CLEAN, "utf-16")


@quick
@given(st.lists(st.text(), min_size=1, max_size=4, unique=True))
def test_any_feature_names_survive_the_written_file(read, features):
    job = build_job(
        dict(read(CLEAN))
        | {
            "features": [*features, "\x7f" * 100],
            "categories": {features[0]: [*features, 1, 1e20, True]},
        }
    )
    assert read(render_job(job)).digest() == job.digest()


@quick
@given(
    st.sampled_from([line for line in CLEAN.splitlines() if "=" in line]),
    st.sampled_from(["[]", "{}", "1.5", "true", '""', "[1]", "[[]]", "2020-01-01", '"\\u0000"']),
)
def test_a_value_of_another_type_is_refused(read, line, value):
    with pytest.raises(InputError, match=r"job\.toml"):
        read(CLEAN.replace(line, f"{line.partition('=')[0]}= {value}"))
