"""Linear metric learning on face embeddings, in closed form from the covariance of kin pairs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kinpipe.models.classification_metrics import compute_weighted_auc, select_threshold
from kinpipe.models.score_normalization import ScoreNormalization, compute_hubness_corrected_score

_MAX_COMPONENT_COUNT = 512  # Shrinkage makes the remaining principal components negligible.
_MAX_COHORT_SIZE = 3000  # Faces; enough to estimate the dominant directions.
_PAIR_CHUNK_SIZE = 4096  # Limits the gathered vectors to a few megabytes.


@dataclass(frozen=True)
class MetricParams:
    """The `faces.metric` section of params.yaml: the grid that is searched on validation pairs.

    Attributes:
        shrinkage: Ridge added to the covariance before whitening, as a multiple of its mean eigenvalue.
        emphasis: Exponent of the kin correlation in each direction's weight.
        crowding: Weight of the hubness penalty.
    """

    shrinkage: tuple[float, ...] = (0.3, 1.0, 3.0, 10.0)
    emphasis: tuple[float, ...] = (0.0, 0.25, 0.5)
    crowding: tuple[float, ...] = (0.0, 1.0, 2.0, 3.0)

    def __post_init__(self) -> None:
        if min(self.shrinkage, default=0) <= 0:
            raise ValueError(f"shrinkage must be a non-empty list of numbers > 0; got {list(self.shrinkage)}")
        for name, values in (("emphasis", self.emphasis), ("crowding", self.crowding)):
            if min(values, default=-1) < 0:
                raise ValueError(f"{name} must be a non-empty list of numbers >= 0; got {list(values)}")


@dataclass
class LinearMetric:
    """A learned projection of face embeddings. The names of its three arrays are keys in stored model files.

    Attributes:
        mean: Subtracted from each embedding, shape (dimension,).
        matrix: The projection, shape (dimension, component_count).
        crowd: Hubness matrix, shape (component_count, component_count). The norm of a projected face times this
            matrix is the face's hubness penalty. None means no penalty.
        scale: The decision threshold on distance, and the standard deviation of non-kin distances.
        params: The value of each hyperparameter that `fit_metric` selected.
    """

    mean: np.ndarray
    matrix: np.ndarray
    crowd: np.ndarray | None = None
    scale: ScoreNormalization = (0.0, 1.0)
    params: MetricParams | None = None

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The arrays to store, which are the keyword arguments of `project_embeddings`."""
        return {"mean": self.mean, "matrix": self.matrix} | ({} if self.crowd is None else {"crowd": self.crowd})

    def fit_hubness_penalty(self, cohort: np.ndarray, weight: float) -> "LinearMetric":
        """Return a copy whose hubness penalty is `weight` times the RMS of a face's cosines with `cohort`.

        `cohort` holds embeddings of training faces, shape (face_count, dimension).
        """
        projected = project_embeddings(cohort, self.mean, self.matrix)[:, :-1]
        variances, eigenvectors = np.linalg.eigh((projected.T @ projected).astype(float) / len(projected))
        return replace(self, crowd=(weight * eigenvectors * np.sqrt(np.maximum(variances, 0))).astype(np.float32))

    def score_pairs(self, vectors: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        """Return a score for each of `rows`, whose `a` and `b` index `vectors`. A positive score predicts kin."""
        photo_indices, inverse_indices = np.unique(rows[["a", "b"]].to_numpy(), return_inverse=True)
        projected = project_embeddings(vectors[photo_indices], **self.weights)
        chunks = np.array_split(inverse_indices.reshape(-1, 2), 1 + len(rows) // _PAIR_CHUNK_SIZE)
        return np.concatenate(
            [
                compute_hubness_corrected_score(projected[chunk[:, 0]], projected[chunk[:, 1]], self.scale)
                for chunk in chunks
            ]
        )


def project_embeddings(
    vectors: np.ndarray, mean: np.ndarray, matrix: np.ndarray, crowd: np.ndarray | None = None
) -> np.ndarray:
    """Project and L2-normalize `vectors`, shape (face_count, dimension).

    `mean`, `matrix` and `crowd` are the arrays of a `LinearMetric`.

    Returns:
        Shape (face_count, component_count + 1). The last column is the hubness penalty.
    """
    projected = (vectors - mean) @ matrix
    projected /= np.linalg.norm(projected, axis=1, keepdims=True) + 1e-12
    penalties = np.zeros_like(projected[:, 0]) if crowd is None else np.linalg.norm(projected @ crowd, axis=1)
    return np.column_stack([projected, penalties])


class _KinCovariances:
    """The covariance of embeddings, and their symmetrized cross-covariance between relatives."""

    def __init__(self, vectors: np.ndarray, kin_rows: pd.DataFrame) -> None:
        a, b = vectors[kin_rows["a"]], vectors[kin_rows["b"]]
        self._mean = (a.mean(0) + b.mean(0)) / 2
        a, b = a - self._mean, b - self._mean
        eigenvalues, eigenvectors = np.linalg.eigh((a.T @ a + b.T @ b).astype(float) / (2 * len(a)))
        self._mean_eigenvalue = eigenvalues.mean()
        self._eigenvalues = eigenvalues[-_MAX_COMPONENT_COUNT:]
        self._eigenvectors = eigenvectors[:, -_MAX_COMPONENT_COUNT:]
        cross_covariance = (a.T @ b).astype(float) / len(a)
        self._cross_covariance = (cross_covariance + cross_covariance.T) / 2

    def build_metrics(self, shrinkage: float, emphases: tuple[float, ...]) -> list[LinearMetric]:
        """Return a metric for each of `emphases`.

        It whitens with `shrinkage`, rotates to the eigenvectors of the cross-covariance, and scales each by
        `rho ** emphasis / sqrt(1 - rho)`, where the eigenvalue `rho` is the correlation between relatives.
        """
        whitening = self._eigenvectors / np.sqrt(self._eigenvalues + shrinkage * self._mean_eigenvalue + 1e-12)
        rho, directions = np.linalg.eigh(whitening.T @ self._cross_covariance @ whitening)
        rho = np.clip(rho, 1e-6, 0.99)
        basis = whitening @ directions
        return [
            LinearMetric(self._mean, (basis * rho**emphasis / np.sqrt(1 - rho)).astype(np.float32))
            for emphasis in emphases
        ]


def _select_cohort(vectors: np.ndarray, kin_rows: pd.DataFrame) -> np.ndarray:
    photo_indices = np.unique(kin_rows[["a", "b"]])
    return vectors[photo_indices[:: 1 + len(photo_indices) // _MAX_COHORT_SIZE]]


def fit_metric(vectors: np.ndarray, rows: pd.DataFrame, params: MetricParams) -> LinearMetric:
    """Fit a metric on training pairs, select its hyperparameters and threshold on validation pairs, and refit on both.

    Args:
        vectors: Face embeddings, shape (photo_count, dimension).
        rows: The pairs of one model, with `kin`, `split`, and `a` and `b`, which index `vectors`.
        params: The grid to search.
    """
    val_rows = rows[rows["split"] == "val"]
    is_kin = val_rows["kin"].to_numpy()

    def compute_val_auc(metric: LinearMetric) -> float:
        return compute_weighted_auc(metric.score_pairs(vectors, val_rows), is_kin, np.ones(len(is_kin)))

    train_kin_rows = rows[(rows["split"] == "train") & rows["kin"]]
    covariances = _KinCovariances(vectors, train_kin_rows)
    unpenalized = {
        (shrinkage, emphasis): metric
        for shrinkage in params.shrinkage
        for emphasis, metric in zip(params.emphasis, covariances.build_metrics(shrinkage, params.emphasis), strict=True)
    }
    shrinkage, emphasis = max(unpenalized, key=lambda setting: compute_val_auc(unpenalized[setting]))
    cohort = _select_cohort(vectors, train_kin_rows)
    penalized = {
        weight: unpenalized[shrinkage, emphasis].fit_hubness_penalty(cohort, weight) for weight in params.crowding
    }
    weight = max(penalized, key=lambda setting: compute_val_auc(penalized[setting]))
    scores = penalized[weight].score_pairs(vectors, val_rows)

    development_kin_rows = rows[(rows["split"] != "test") & rows["kin"]]
    (metric,) = _KinCovariances(vectors, development_kin_rows).build_metrics(shrinkage, (emphasis,))
    scale = (-select_threshold(scores, is_kin), float(scores[~is_kin].std() + 1e-9))
    metric = metric.fit_hubness_penalty(_select_cohort(vectors, development_kin_rows), weight)
    return replace(metric, scale=scale, params=MetricParams((shrinkage,), (emphasis,), (weight,)))
