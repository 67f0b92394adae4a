import joblib
from cameras import fit, task_of

from trimtab.edge.worker import lifelong

lifelong.train(fit, task_of=task_of, load=joblib.load, save=joblib.dump)
