import joblib
from cameras import accuracy, task_of

from trimtab.edge.worker import lifelong

lifelong.evaluate(accuracy, task_of=task_of, load=joblib.load)
