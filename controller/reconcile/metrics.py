"""A controller's metrics, under controller-runtime's names."""

from trimtab.controller.metrics import Metrics, Number

_RESULTS = ("success", "error", "requeue", "requeue_after")


class ControllerMetrics:
    def __init__(self, metrics: Metrics, name: str, workers: int) -> None:
        def counter(metric: str, help: str, **labels: str) -> Number:
            return metrics.counter(f"controller_runtime_{metric}", help, controller=name, **labels)

        def gauge(metric: str, help: str) -> Number:
            return metrics.gauge(f"controller_runtime_{metric}", help, controller=name)

        self.results = {r: counter("reconcile_total", "Runs.", result=r) for r in _RESULTS}
        self.errors = counter("reconcile_errors_total", "Runs that failed.")
        self.terminal = counter("terminal_reconcile_errors_total", "Failures with no retry.")
        self.panics = counter("reconcile_panics_total", "Failures by an error not the library's.")
        self.timeouts = counter("reconcile_timeouts_total", "Runs cancelled by their timeout.")
        self.seconds = metrics.histogram(
            "controller_runtime_reconcile_time_seconds", "Length of a run.", controller=name
        )
        self.active = gauge("active_workers", "Workers in a run now.")
        gauge("max_concurrent_reconciles", "Workers.").inc(workers)
