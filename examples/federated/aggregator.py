import digits_app

from trimtab.edge.worker import federated

federated.aggregate(initial=digits_app.first_model(), config=lambda round: {"lr": 1.0})
