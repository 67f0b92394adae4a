import joblib

from trimtab.edge import worker
from trimtab.edge.worker import lifelong

models = lifelong.served(joblib.load)


def predict(request):
    if request["camera"] not in models:
        return {"unseen": True}
    return {"digits": models[request["camera"]].predict(request["images"])}


worker.serve(predict)
