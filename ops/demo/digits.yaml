# XGBoost on scikit-learn's handwritten digits. Each pod holds only its share of the rows.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: digits
spec:
  runtimeRef:
    name: xgboost-distributed
  trainer:
    numNodes: 2
    env:
      - name: ROUNDS
        value: "60"
    command:
      - python
      - -u
      - -c
      - |
        import json
        import os
        import socket
        import ssl
        import time
        from pathlib import Path
        from urllib.request import Request, urlopen

        import xgboost
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split
        from xgboost.tracker import RabitTracker

        rank = int(os.environ["DMLC_TASK_ID"])
        workers = int(os.environ["DMLC_NUM_WORKER"])
        port = int(os.environ["DMLC_TRACKER_PORT"])
        rounds = int(os.environ["ROUNDS"])


        def wait_for(what, call, *arguments, patience=600):
            for attempt in range(patience * 2):
                try:
                    return call(*arguments)
                except OSError:
                    if attempt == 0:
                        print(f"waiting for {what}")
                    time.sleep(0.5)
            raise SystemExit(f"waited {patience} s for {what}")


        def report(done, loss):
            """The manager keeps these reports as the job's curve, if it is set to take them."""
            url, ca, token = (os.getenv(f"KUBEFLOW_TRAINER_SERVER_{e}") for e in ("URL", "CA_CERT", "TOKEN"))
            if not url:
                return
            status = {
                "lastUpdatedTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "progressPercentage": 100 * done // rounds,
                "metrics": [{"name": "loss", "value": f"{loss:.4f}"}],
            }
            headers = {"Authorization": f"Bearer {Path(token).read_text()}"}
            request = Request(url, json.dumps({"trainerStatus": status}).encode(), headers)
            try:
                urlopen(request, timeout=5, context=ssl.create_default_context(cafile=ca)).close()
            except OSError as error:
                print(f"round {done} was not reported: {error}")


        class Progress(xgboost.callback.TrainingCallback):
            def after_iteration(self, model, epoch, evals_log):
                done, loss = epoch + 1, evals_log["train"]["mlogloss"][-1]
                if done == 1 or done % 10 == 0:
                    print(f"round {done}/{rounds}: loss {loss:.4f} over all ranks' rows")
                if rank == 0 and (done % 3 == 1 or done == rounds):
                    report(done, loss)
                return False


        # A pod's name resolves only once the pod has started, and XGBoost asks just once.
        name = os.environ["DMLC_TRACKER_URI"]
        head = wait_for(name, socket.gethostbyname, name)
        if rank == 0:
            tracker = RabitTracker(workers, host_ip=head, port=port, sortby="task")
            tracker.start()
            tracker.worker_args()  # returns once it listens
            # The tracker takes any caller for a rank, so a second port says that it is up.
            beacon = socket.create_server((head, port + 1))
        else:
            wait_for("the tracker", socket.create_connection, (head, port + 1), 5).close()

        images, digits = load_digits(return_X_y=True)
        train_x, test_x, train_y, test_y = train_test_split(
            images, digits, test_size=0.2, stratify=digits, random_state=0
        )
        own_x, own_y = train_x[rank::workers], train_y[rank::workers]
        print(f"rank {rank} of {workers} holds {len(own_y)} of {len(train_y)} training rows")

        with xgboost.collective.CommunicatorContext(
            dmlc_communicator="rabit",
            dmlc_tracker_uri=head,
            dmlc_tracker_port=port,
            dmlc_task_id=f"{rank:06}",  # sorted as text
        ):
            rows = xgboost.DMatrix(own_x, own_y, nthread=1)
            settings = {"objective": "multi:softmax", "num_class": 10, "max_depth": 3, "nthread": 1}
            model = xgboost.train(
                settings,
                rows,
                rounds,
                evals=[(rows, "train")],
                verbose_eval=False,
                callbacks=[Progress()],
            )

        correct = int((model.inplace_predict(test_x) == test_y).sum())
        result = f"held-out accuracy {correct / len(test_y):.4f} ({correct} of {len(test_y)} images)"
        print(result)
        if rank == 0:
            Path("/dev/termination-log").write_text(result)
            tracker.wait_for()
