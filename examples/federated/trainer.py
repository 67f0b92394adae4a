import digits_app

from trimtab.edge.worker import federated

federated.train(digits_app.app)
