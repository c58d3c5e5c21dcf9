"""A survey in one Parquet file. `docs/saving.md` describes the format."""
