"""Caches Pods, as for a controller that reads them."""

from examples.operators.widgets import Widget, reconcile
from trimtab.apis.core.v1 import Pod
from trimtab.controller import Controller, Manager

Manager(Controller(Widget, reconcile, reads=[Pod])).main()
