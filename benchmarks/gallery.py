"""Recall at k of `kinpipe rank` on held-out families.

    python -m benchmarks.gallery DIRECTORY

DIRECTORY is a photo data set. In each fold the gallery holds one photo of every test person. A query is one photo of a
person with a listed relative in the gallery, from which that person and other crops of the same photograph are removed.
A hit is a listed relative among the first k results.
"""

import argparse
from pathlib import Path

import numpy as np

from kinpipe.datasets.photos import list_photos
from kinpipe.datasets.relations import SAME_FAMILY
from kinpipe.faces.encoders import Encoder
from kinpipe.faces.selection import select_photos
from kinpipe.models.photo.cross_validation import add_row_indices, encode_samples
from kinpipe.models.photo.metric_learning import MetricParams, fit_metric, project_embeddings
from kinpipe.models.score_normalization import compute_hubness_corrected_score
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PhotoPairsParams

RECALL_CUTOFFS = (1, 5, 10)


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    root = parser.parse_args().directory
    rng = np.random.default_rng(0)
    photo_set, provenance = list_photos(root)
    samples, _ = select_photos(root, photo_set, provenance)
    photos = samples.table
    embeddings = encode_samples(root, samples, Encoder.from_name("dlib"))
    kin_pairs = {
        frozenset(pair)
        for *pair, relation in photo_set.links[["subject_a", "subject_b", "relation"]].to_numpy()
        if relation != SAME_FAMILY
    }
    ranks = []
    chance_ranks = []
    gallery_sizes = []
    for _, rows in add_row_indices(make_pairs(samples, photo_set.links, PhotoPairsParams()).table, samples).groupby(
        "model"
    ):
        metric = fit_metric(embeddings, rows, MetricParams())
        projected = project_embeddings(embeddings, **metric.weights)
        people = photos[photos["family"].isin(rows.loc[rows["split"] == "test", "family_a"])].groupby("subject")
        gallery = people.sample(random_state=rng)
        for query in people.sample(random_state=rng).itertuples():
            candidates = gallery[
                (gallery["subject"] != query.subject)
                & (gallery["source"] != query.source)
                & (gallery["hash"] != query.hash)
            ]
            is_kin = np.array([frozenset((query.subject, other)) in kin_pairs for other in candidates["subject"]])
            if is_kin.any():
                scores = compute_hubness_corrected_score(
                    projected[candidates.index], projected[query.Index], metric.scale
                )
                ranks.append(is_kin[np.argsort(-scores)].argmax())
                chance_ranks.append(rng.permutation(is_kin).argmax())
                gallery_sizes.append(len(candidates))
    print(f"{len(ranks)} queries, in galleries of {np.mean(gallery_sizes):.0f} people on average")
    for cutoff in RECALL_CUTOFFS:
        recall, chance_recall = (np.array([ranks, chance_ranks]) < cutoff).mean(1)
        print(f"Recall at {cutoff}: {recall:.1%}; by chance {chance_recall:.1%}")


if __name__ == "__main__":
    main()
