"""The `edge` or `cloud` worker of a joint inference service. A model is a count of images."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sedna.core.joint_inference import BigModelService, JointInference
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

os.environ["BACKEND_TYPE"] = "SKLEARN"
images, digits = load_digits(return_X_y=True)


class Estimator:
    def load(self, model_url):
        count = int(Path(model_url).read_text())
        self.model = LogisticRegression(max_iter=500).fit(images[:count] / 16, digits[:count])

    def predict(self, data):
        return self.model.predict_proba([np.array(data) / 16])[0].tolist()


if sys.argv[1] == "cloud":
    BigModelService(estimator=Estimator()).start()
else:
    service = JointInference(estimator=Estimator())
    while not Path(os.environ["MODEL_URL"]).with_name("go").exists():
        time.sleep(0.1)
    answers = [service.inference(each) for each in images[-100:]]
    hard, from_cloud = sum(each[0] for each in answers), sum(bool(each[3]) for each in answers)
    print("hard", hard, "from the cloud", from_cloud)
    while True:
        # The library tells of an input that came during a report only once another has come.
        service.lc_reporter.period_increment = 1
        time.sleep(1)
