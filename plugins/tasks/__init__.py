"""Turns Tasks into objects, by plugins in the entry point group `trimtab.plugins.tasks`."""

from trimtab.apis.flyte.message import Message
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.plugin import Plan, TaskPlugin

__all__ = ["Attempt", "Message", "Plan", "TaskPlugin"]
