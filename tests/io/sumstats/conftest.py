import pytest

from finelocus.io.sumstats import load_sumstats


@pytest.fixture
def load(tmp_path):
    """Load a file made of the given lines."""

    def load_lines(*lines, **options):
        path = tmp_path / "gwas.txt"
        path.write_text("\n".join(lines) + "\n")
        return load_sumstats(path, **options)

    return load_lines
