"""`trimtab demo`."""

import time

import typer


def demo() -> None:
    """Train a model across two pods of a throwaway local cluster."""
    from trimtab.ops.demo import run_demo

    start = time.monotonic()

    def report(source: str, text: str) -> None:
        label = typer.style(f"{time.monotonic() - start:5.1f}s  {source:<16}", dim=True)
        typer.echo(f"{label} {text}")

    for name, result in run_demo(report).items():
        typer.secho(f"\n{name}: {result}", bold=True)
    typer.echo("\nTo run jobs of your own, start with `trimtab up`.")
