"""`trimtab demo`."""

import time

import typer


def demo() -> None:
    """Run five kinds of learning job on a throwaway local cluster."""
    from trimtab.ops.demo import run_demo

    start = time.monotonic()

    def report(source: str, text: str) -> None:
        label = typer.style(f"{time.monotonic() - start:5.1f}s  {source:<16}", dim=True)
        typer.echo(f"{label} {text}")

    results = run_demo(report)
    typer.echo()
    for name, result in results.items():
        typer.secho(f"{name}: {result}", bold=True)
    typer.echo("\nTo run jobs of your own, start with `trimtab up`.")
