"""The aggregator, or with the argument `train` a trainer, of a federated job with Keras."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from sedna.common.config import BaseConfig, Context
from sedna.core.federated_learning import FederatedLearning
from sedna.datasources import CSVDataParse
from sedna.service.server import AggregationServer

os.environ["BACKEND_TYPE"] = "KERAS"


class Estimator:
    def __init__(self):
        from tensorflow import keras

        keras.utils.set_random_seed(0)
        self.model = keras.Sequential([keras.layers.Dense(10, "softmax", input_shape=[64])])
        self.model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy")
        self.get_weights, self.set_weights = self.model.get_weights, self.model.set_weights

    def train(self, train_data, valid_data=None):
        inputs = train_data.x.values / 16
        return self.model.fit(inputs, train_data.y.values, batch_size=128, verbose=0).history

    def save(self, model_path):
        Path(model_path).write_text(str([each.tolist() for each in self.get_weights()]))

    def load_weights(self, model_path):
        self.set_weights([np.array(each) for each in json.loads(Path(model_path).read_text())])


if sys.argv[1] == "train":
    data = CSVDataParse(data_type="train")
    data.parse(BaseConfig.train_dataset_url, label="digit")
    FederatedLearning(estimator=Estimator()).train(data)
else:
    AggregationServer(
        aggregation="FedAvg",
        exit_round=int(Context.get_parameters("exit_round")),
        participants_count=int(Context.get_parameters("participants_count")),
    ).start()
