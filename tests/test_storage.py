import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi.storage import files as storage

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(survey, tmp_path):
    survey.save(tmp_path / "survey.parquet")
    return tmp_path / "survey.parquet"


def rewrite_metadata(path, change):
    table = pq.read_table(path)
    pq.write_table(table.replace_schema_metadata(change(dict(table.schema.metadata))), path)


def test_everything_survives_a_round_trip(survey, tmp_path):
    survey = survey.assign(high="y > 0")
    survey.save(tmp_path / "file")
    loaded = svymi.load(tmp_path / "file")
    pd.testing.assert_frame_equal(loaded.extend(2).to_long(), survey.extend(2).to_long())
    pd.testing.assert_frame_equal(loaded.diagnostics(), survey.diagnostics())
    assert str(loaded.proportion("high", by="sex")) == str(survey.proportion("high", by="sex"))


def test_outside_imputations_and_replicate_designs_survive(frame, tmp_path):
    frame = frame.assign(r1=frame["w"] * (frame["psu"] > 1), r2=frame["w"] * (frame["psu"] < 3))
    design = svymi.ReplicateDesign("w", ["r1", "r2"], "jkn", rscales=[0.5, 0.6])
    survey = svymi.ImputedSurvey.from_plausible_values(frame, design, {"score": ["x", "y"]})
    survey.save(tmp_path / "file")
    loaded = svymi.load(tmp_path / "file")
    assert loaded.design == design
    assert str(loaded.mean("score")) == str(survey.mean("score"))


def test_a_file_of_format_version_1_opens_whole():
    survey = svymi.load(SAVED / "version_1.parquet")
    assert (
        survey.to_long().to_csv(index=False).splitlines()
        == (SAVED / "version_1.csv").read_text().splitlines()
    )
    assert survey.design == DESIGN
    assert survey.diagnostics()["model"].to_dict() == {
        "sick": "binary",
        "group": "ordered categories",
        "y": "normal",
    }
    assert survey.extend(1).glm("y ~ x * sex").bse.notna().all()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:2000] + bytes([data[2000] ^ 255]) + data[2001:],
    ],
)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with refused("is damaged"):
        svymi.load(path)


def test_a_newer_or_a_plain_file_is_refused(path, frame):
    rewrite_metadata(path, lambda metadata: metadata | {storage.VERSION_KEY: b"99"})
    with refused("version 99.*Upgrade"):
        svymi.load(path)
    frame.to_parquet(path)
    with refused("not from ImputedSurvey.save"):
        svymi.load(path)


def test_no_code_in_a_file_is_run(path, tmp_path):
    marker = tmp_path / "marker"

    def plant(metadata):
        content = json.loads(metadata[storage.CONTENT_KEY])
        content["origin"]["specification"]["analyses"] = [
            f"y ~ I(x + open({str(marker)!r}, 'w').write('!'))"
        ]
        text = json.dumps(content).encode()
        return metadata | {
            storage.CONTENT_KEY: text,
            storage.DIGEST_KEY: storage._digest(text, metadata[b"pandas"]),
        }

    rewrite_metadata(path, plant)
    with refused("open"):
        svymi.load(path)
    assert not marker.exists()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(table, file, **options):
        file.write(b"half")
        raise OSError("disk full")

    before, other = path.read_bytes(), svymi.impute(with_blanks(simulated(), "y"), DESIGN, m=2)
    monkeypatch.setattr(pq, "write_table", fail)
    with pytest.raises(OSError, match="disk full"):
        other.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
