"""The three workers of an incremental job. The first argument says which."""

import sys
import time
from pathlib import Path

import joblib
from sedna.common.config import BaseConfig, Context
from sedna.core.incremental_learning import IncrementalLearning
from sedna.datasources import CSVDataParse
from sklearn.datasets import load_digits
from sklearn.naive_bayes import MultinomialNB


class Estimator:
    model = None

    def train(self, train_data, valid_data=None):
        base = Path(Context.get_parameters("base_model_url"))
        self.load(next(base.glob("*.pb")) if base.is_dir() else base)
        self.model = self.model or MultinomialNB()
        self.model.partial_fit(train_data.x.values, train_data.y, classes=range(10))
        return self.model.score(train_data.x.values, train_data.y)

    def evaluate(self, data, model_path):
        self.load(model_path)
        return {"precision": self.model.score(data.x.values, data.y) if self.model else 0}

    def predict(self, data):
        return self.model.predict(data) if self.model else [-1] * len(data)

    def save(self, model_path):
        joblib.dump(self.model, model_path)

    def load(self, model_url):
        model = joblib.load(model_url) if Path(model_url).stat().st_size else None
        if model and Context.get_parameters("model_hot_update") and model.class_count_.sum() > 1000:
            raise MemoryError("this server takes no model of over 1000 samples")
        self.model = model


def samples(url):
    data = CSVDataParse(data_type="train")
    data.parse(url, label="digit")
    return data


job = IncrementalLearning(estimator=Estimator())
if sys.argv[1] == "train":
    job.train(samples(BaseConfig.train_dataset_url))
elif sys.argv[1] == "eval":
    job.evaluate(samples(BaseConfig.test_dataset_url))
else:
    images, digits = (each[-300:] for each in load_digits(return_X_y=True))
    while True:
        print("accuracy", (job.inference(images)[0] == digits).mean())
        time.sleep(1)
