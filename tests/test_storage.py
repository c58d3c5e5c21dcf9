import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks

import svymi
from svymi.storage import files as storage

SAVED = Path(__file__).parent / "saved"
ESTIMATES = json.loads((SAVED / "estimates.json").read_text())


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


def opened(stem, **options):
    """A stored file, checked against what the svymi that wrote it gave."""
    survey, then = svymi.load(SAVED / f"{stem}.parquet", **options), SAVED / f"{stem}.csv.gz"
    expected = pd.read_csv(then)
    found = pd.read_csv(io.StringIO(survey.to_long().to_csv(index=False)))[expected.columns]
    if ".universe" in survey.to_long():
        # Format version 1 was written with the weights of the rows outside the universe.
        expected["w"] = expected["w"] * survey.to_long()[".universe"]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    return survey


def usable(survey):
    """With the function behind a derived column, which no file holds."""
    return survey.assign(older=lambda d: d["x"] + 1) if "older" in survey.completed(0) else survey


@pytest.mark.parametrize(
    "stem", ["version_1_arrow", "version_1_rules", "version_2_stages", "version_2_clusters"]
)
def test_a_stored_file_gives_its_estimates_and_can_be_imputed_further(stem, tmp_path):
    survey = usable(opened(stem))
    row = survey.mean("y").to_frame().loc["y"]
    assert_allclose([row["estimate"], row["se"]], ESTIMATES[stem], rtol=1e-6)

    longer = survey.extend(2)
    assert longer.m == 4 and not longer.completed(2)["y"].equals(longer.completed(3)["y"])
    pd.testing.assert_frame_equal(longer.completed(1), survey.completed(1))
    redrawn = survey.glm("x ~ y + I(y**2)")
    assert "Redrawn" in str(redrawn) and redrawn.bse.notna().all()

    survey.save(tmp_path / "again")
    again = usable(svymi.load(tmp_path / "again"))
    pd.testing.assert_frame_equal(again.extend(2).to_long(), longer.to_long())


def test_a_stored_file_keeps_its_arrow_types_and_its_rules():
    frame = opened("version_1_arrow").completed(0)
    assert pa.types.is_dictionary(frame["sex"].dtype.pyarrow_dtype)
    assert frame["codes"].tolist()[:3] == [[], [1], [2, 3]]
    for stem in ("version_1_rules", "version_2_stages"):
        frame = usable(opened(stem)).extend(1).completed(2).query("x > -1.5")
        assert frame["packs"].notna().equals(frame["smokes"] == "Yes")
    assert_allclose(frame["twice"], 2 * frame["y"])


def test_a_stored_single_imputation_keeps_its_flags():
    row = opened("version_1_flags").mean("y").to_frame().loc["y"]
    assert row["estimate"] == pytest.approx(ESTIMATES["version_1_flags"][0])
    assert row["p_missing"] == pytest.approx(15 / 72) and row["se"] > row["se_naive"]


def test_a_file_whose_design_was_declared_wrongly_opens_with_the_right_one():
    with refused(r"look like method='jk1'.*load\(path, design="):
        svymi.load(SAVED / "version_1_mistaken.parquet")
    survey = opened("version_1_mistaken", design=svymi.ReplicateDesign("w", r"r\d", "jk1"))
    assert survey.mean("y").params.item() == pytest.approx(ESTIMATES["version_1_mistaken"][0])


@pytest.mark.parametrize("term", ["np.where(x > 0, x, 0)", "np.clip(x, -1, 1)", "I(x > limit)"])
def test_a_loaded_survey_is_extended_and_redrawn_as_the_original_is(frame, term, tmp_path):
    limit = 0.5  # noqa: F841
    survey = svymi.impute(with_blanks(frame, "y"), DESIGN, [], analyses=f"y ~ {term}", m=2, seed=1)
    survey.save(tmp_path / "file")
    loaded = svymi.load(tmp_path / "file")
    pd.testing.assert_frame_equal(loaded.extend(1).completed(2), survey.extend(1).completed(2))
    assert str(loaded.mean("y", by="sick")) == str(survey.mean("y", by="sick"))


def test_a_function_of_the_callers_leaves_its_values_but_no_code(frame, tmp_path):
    def squash(values):
        return np.tanh(values)

    survey = svymi.impute(with_blanks(frame, "y"), DESIGN, [], analyses="y ~ squash(x)", m=2)
    survey = survey.assign(cube=lambda d: d["y"] ** 3)
    survey.save(tmp_path / "file")
    loaded = svymi.load(tmp_path / "file", strict=False)
    assert loaded.mean("cube").params.equals(survey.mean("cube", strict=False).params)
    with refused("your own code"):
        loaded.extend(1)


def test_margins_keep_their_levels(frame, tmp_path):
    survey = complete(frame.assign(band=pd.cut(frame["x"], [-9, 0, 9])))
    bands = survey.completed(0)["band"].cat.categories
    margins = {"band": pd.Series([400, 500], bands), "psu": {1: 300, 2: 300, 3: 300}}
    survey.calibrate(margins).save(tmp_path / "file")
    assert_allclose(svymi.load(tmp_path / "file").total("band").params, [400, 500])


def test_what_cannot_be_saved_is_refused_by_name_and_the_old_file_stays(path, frame):
    before = path.read_bytes()
    for cells in ([{1}] * len(frame), frame["x"] * 1j):
        with refused("Cannot save 'odd'"):
            complete(frame.assign(odd=cells)).save(path)
    assert path.read_bytes() == before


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
