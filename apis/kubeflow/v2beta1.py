"""kubeflow.org/v2beta1, the version of mpi-operator."""

from trimtab.apis.kubeflow import v1


class MPIJobSpec(v1.MPIJobSpec):
    written_as: v1.WrittenAs = "v2beta1"


class MPIJob(v1.KubeflowJob, group=v1.GROUP, version="v2beta1", columns=v1.COLUMNS):
    """An MPI run with the roles Launcher and Worker."""

    spec: MPIJobSpec

    @property
    def written_as(self) -> str:
        return self.spec.written_as
