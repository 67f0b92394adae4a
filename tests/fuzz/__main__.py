"""`python -m tests.fuzz TARGET [libFuzzer's flags]`. A failing input is left in `build/fuzz/`."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["trimtab"]):
    from tests.fuzz.targets import TARGETS

name, *flags = sys.argv[1:]
function, seeds = TARGETS[name]
corpus = Path("build/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(seeds):
    (corpus / f"seed-{index}").write_bytes(seed)
usual = ["-max_total_time=600", "-timeout=10", "-max_len=1024", f"-artifact_prefix={corpus}-"]
atheris.Setup([sys.argv[0], *usual, *flags, str(corpus)], function)
atheris.Fuzz()
