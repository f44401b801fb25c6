"""Pairs and folds: no family leaks between splits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cohorts import make_uva_sized_cohort
from kinpipe.datasets.families import assign_families
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.relations import OTHER
from kinpipe.datasets.samples import DatasetProvenance, SampleCounts, Samples
from kinpipe.protocol.pairs import make_pairs
from kinpipe.protocol.params import PairsParams, PhotoPairsParams
from kinpipe.runtime.errors import KinpipeError


def build_pairs(table, links, params, scope="all"):
    pairs = make_pairs(Samples(table, DatasetProvenance(dataset="synthetic")), links, params, scope)
    return pairs.table, pairs.design.skipped


@st.composite
def draw_pedigree(draw):
    """Draw households, then links and family ids that join them, some through subjects without a recording."""
    household_count = draw(st.integers(12, 22))
    links = {(f"{household}.0", f"{household}.1"): "F-S" for household in range(household_count)}
    subjects = st.builds("{}.{}".format, st.integers(0, household_count - 1), st.integers(0, 4))
    relations = st.sampled_from(["F-S", "M-D", "S-B", OTHER])
    for household, a, b, relation in draw(
        st.lists(
            st.tuples(st.integers(0, household_count - 1), st.integers(0, 2), st.integers(3, 4), relations), max_size=60
        )
    ):
        links[f"{household}.{a}", f"{household}.{b}"] = relation
    for a, b, relation in draw(st.lists(st.tuples(subjects, subjects, relations), max_size=4)):
        if a != b and (b, a) not in links and (a, b) not in links:
            links[a, b] = relation
    ids = draw(st.dictionaries(subjects, st.sampled_from("xy"), max_size=3))
    recorded_subjects = sorted({person for pair in links for person in pair if not person.endswith(".4")} | ids.keys())
    rows = [
        (f"{person}-{n}", person, ids.get(person))
        for person in recorded_subjects
        for n in range(draw(st.integers(1, 2)))
    ]
    table = pd.DataFrame(
        [(*pair, relation) for pair, relation in links.items()], columns=["subject_a", "subject_b", "relation"]
    )
    return Labels(pd.DataFrame(rows, columns=["file", "subject", "family"]), table)


def find_components(labels):
    """Return each subject's connected component, computed independently of the code under test."""
    components = {}
    edges = [*zip(labels.links["subject_a"], labels.links["subject_b"], strict=True)]
    edges += [(row.subject, row.family) for row in labels.files.dropna().itertuples()]
    for a, b in edges:
        joined = components.get(a, frozenset([a])) | components.get(b, frozenset([b]))
        components |= dict.fromkeys(joined, joined)
    return components


def assert_leak_free(pairs, labels):
    components, linked = (
        find_components(labels),
        set(zip(labels.links["subject_a"], labels.links["subject_b"], strict=True)),
    )
    subjects = pairs[["model", "split", "subject_a", "subject_b", "kin"]].drop_duplicates()
    for _, _, a, b, kin in subjects.itertuples(index=False):
        if kin:
            assert (a, b) in linked
        else:
            assert components[a] != components[b]
    for _, model in subjects.groupby("model"):
        split_components = [
            {components[p] for p in (*rows["subject_a"], *rows["subject_b"])} for _, rows in model.groupby("split")
        ]
        assert len(split_components) == 3
        assert sum(map(len, split_components)) == len(set.union(*split_components))
    assert (pairs.groupby(["model", "fold", "split"], dropna=False)["kin"].nunique() == 2).all()
    assert (pairs["fold"].notna() == (pairs["split"] == "test")).all()


@given(
    draw_pedigree(),
    st.sampled_from(["loso", "kfold"]),
    st.sampled_from(["relation", "all"]),
    st.sampled_from(["none", "age"]),
    st.integers(0, 9),
)
def test_video_splits_are_family_disjoint(labels, protocol, scope, match, seed):
    videos = labels.files.rename(columns={"file": "video"})
    videos = videos.assign(
        family=videos["subject"].map(assign_families(labels)), age=np.arange(len(videos)) % 7, visit=None
    )
    pairs, skipped = build_pairs(videos, labels.links, PairsParams(protocol, match=match, seed=seed), scope)
    assert_leak_free(pairs, labels)
    tested = pairs[(pairs["split"] == "test") & pairs["kin"]].drop_duplicates(["fold", "subject_a", "subject_b"])
    usable = labels.links[labels.links[["subject_a", "subject_b"]].isin(set(videos["subject"])).all(axis=1)]
    assert len(tested) == (~usable["relation"].isin([OTHER, *skipped])).sum()
    assert protocol == "kfold" or tested["fold"].is_unique


@given(draw_pedigree(), st.integers(0, 9))
def test_photo_splits_are_family_disjoint(labels, seed):
    photos = labels.files.assign(photo=labels.files["file"], source=labels.files["file"], hash=labels.files["file"])
    photos["family"] = photos["subject"].map(assign_families(labels))
    pairs, _ = build_pairs(photos, labels.links[labels.links["relation"] != OTHER], PhotoPairsParams(seed=seed))
    assert_leak_free(pairs, labels)
    assert (pairs.groupby(["model", "split"])["kin"].mean() == 0.5).all()


@pytest.fixture(scope="module")
def cohort():
    videos, links = make_uva_sized_cohort(np.random.default_rng(0))
    return videos.table, links


def test_loso_negatives_keep_roles_and_subject_pairs_have_equal_weight(cohort):
    videos, links = cohort
    pairs, _ = build_pairs(videos, links, PairsParams(), "relation")
    for relation, rows in pairs.groupby("relation"):
        relation_links = links[links["relation"] == relation]
        assert rows["subject_a"].isin(relation_links["subject_a"]).all()
        assert rows["subject_b"].isin(relation_links["subject_b"]).all()
    by_subject_pair = pairs.groupby(["model", "fold", "subject_a", "subject_b"], dropna=False)
    assert by_subject_pair["weight"].sum().to_numpy() == pytest.approx(1)  # No pair is stored twice for a model.
    assert pairs["model"].nunique() < pairs["fold"].nunique() / 3
    assert pairs[pairs["split"] == "test"].groupby("fold")["family_a"].nunique().max() == 4


def test_large_relation_has_ten_models_and_one_fold_per_pair():
    subjects = np.arange(400)
    videos = pd.DataFrame(
        {"video": subjects, "subject": subjects, "family": subjects // 2, "age": np.nan, "visit": None}
    )
    links = pd.DataFrame({"subject_a": subjects[::2], "subject_b": subjects[1::2], "relation": "F-S"})
    pairs, _ = build_pairs(videos, links, PairsParams(), "relation")
    assert pairs["model"].nunique() == 10
    assert pairs["fold"].nunique() == 200
    assert pairs.groupby(["model", "family_a"])["split"].nunique().max() == 1


def test_leaky_protocol_trains_on_test_subjects(cohort):
    pairs, _ = build_pairs(*cohort, PairsParams("loso_leaky"), "relation")
    for _, rows in pairs.groupby("model"):
        test, development = rows[rows["split"] == "test"], rows[rows["split"] != "test"]
        assert test["subject_b"].isin(development["subject_b"]).any()
        assert test[test["kin"]].merge(development, on=["subject_a", "subject_b"]).empty


def compute_negative_family_distances(cohort, match):
    """Return the difference of family ids in each negative test pair. Age is the family id, and visit its parity."""
    videos, links = cohort
    videos = videos.assign(age=videos["family"] * 1.0, visit=(videos["family"] % 2).astype(str))
    pairs, _ = build_pairs(videos, links, PairsParams(match=match), "relation")
    return (pairs["family_a"] - pairs["family_b"])[(pairs["split"] == "test") & ~pairs["kin"]].abs()


def test_age_matching_reduces_age_differences(cohort):
    matched, unmatched = (compute_negative_family_distances(cohort, match) for match in ("age", "none"))
    assert matched.mean() < 0.5 * unmatched.mean()


def test_visit_matching_samples_negatives_within_a_visit(cohort):
    assert (compute_negative_family_distances(cohort, "visit") % 2 == 0).all()


def test_age_matching_requires_every_age(cohort):
    videos, links = cohort
    with pytest.raises(KinpipeError, match="needs everyone's age"):
        build_pairs(videos.assign(age=np.nan), links, PairsParams(match="age"), "relation")


def test_age_matching_applies_to_the_replaced_subject(cohort):
    videos, links = cohort
    rng, parents = np.random.default_rng(0), set(links.loc[links["relation"].str.startswith(("F", "M")), "subject_a"])
    age = {person: rng.uniform(35, 75) if person in parents else rng.uniform(8, 30) for person in videos["subject"]}
    pairs, _ = build_pairs(videos.assign(age=videos["subject"].map(age)), links, PairsParams(match="age"), "relation")
    test_rows = pairs[pairs["split"] == "test"]
    negatives = test_rows[~test_rows["kin"]].merge(test_rows[test_rows["kin"]], on="fold", suffixes=("", "_own"))
    for side in ("subject_a", "subject_b"):
        years = (negatives[side].map(age) - negatives[f"{side}_own"].map(age)).abs()
        assert years[years > 0].mean() < 4


@pytest.mark.parametrize("count", [2, 3, 5])
def test_small_relation_is_tested_by_models_of_all_relations(count, cohort):
    videos, links = cohort
    selected_links = pd.concat([links[links["relation"] == "F-S"], links[links["relation"] == "S-S"].head(count)])
    pairs = make_pairs(
        Samples(videos, DatasetProvenance(dataset="synthetic")), selected_links, PairsParams(), "relation"
    )
    assert pairs.design.borrowing == ["S-S"]
    assert "S-S" not in pairs.design.skipped
    sisters = pairs.table.query("relation == 'S-S' and split == 'test'")
    assert sisters["fold"].nunique() == count
    assert "F-S" in set(pairs.table.loc[pairs.table["model"].isin(sisters["model"]), "relation"])


def test_relation_with_one_family_is_skipped(cohort):
    videos, links = cohort
    links = pd.concat([links[links["relation"] == "F-S"], links[links["relation"] == "S-S"].head(1)])
    samples = Samples(videos, DatasetProvenance(dataset="synthetic"), SampleCounts(listed={"pairs": len(links)}))
    design = make_pairs(samples, links, PairsParams(), "relation").design
    assert design.counts["pairs_lost"] == 1
    assert design.skipped["S-S"] == "too few families: 1 with a usable pair, and a non-kin pair takes 2"


def test_study_with_four_families_is_rejected(cohort):
    videos, links = cohort
    with pytest.raises(KinpipeError, match="the study has 4 with a usable pair, and 6"):
        build_pairs(videos, links[links["relation"] == "S-S"].head(4), PairsParams(), "relation")


@pytest.fixture
def photo_cohort():
    """Return the photos and links of ten families of two. Family 0 has 40 group photos, and the others 3."""
    rows = [
        (f"{family}/{member}/{index}", f"{family}/{member}", family, f"{family}/{index}")
        for family in range(10)
        for member in "ab"
        for index in range(40 if family == 0 else 3)
    ]
    photos = pd.DataFrame(rows, columns=["photo", "subject", "family", "source"]).assign(hash=range(len(rows)))
    links = [(f"{family}/a", f"{family}/b", "kin") for family in range(10)]
    return photos, pd.DataFrame(links, columns=["subject_a", "subject_b", "relation"])


def test_kin_pair_is_never_from_one_photograph(photo_cohort):
    kin = build_pairs(*photo_cohort, PhotoPairsParams(per_family=8))[0].query("kin and split == 'test'")
    assert (kin["photo_a"].str.split("/").str[2] != kin["photo_b"].str.split("/").str[2]).all()


def test_per_family_limits_the_kin_pairs(photo_cohort):
    kin = build_pairs(*photo_cohort, PhotoPairsParams(per_family=8))[0].query("kin and split == 'test'")
    assert kin.groupby("family_a").size().tolist() == [8] + [6] * 9


def test_leaky_split_tests_a_fifth_of_the_pairs(photo_cohort):
    pairs, _ = build_pairs(*photo_cohort, PhotoPairsParams("pairs_leaky"))
    assert (pairs["split"] == "test").mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("protocol", "family_count"), [("loso", 200_000), ("loso_leaky", 2_000)])
def test_row_limit_is_checked_before_sampling(protocol, family_count, monkeypatch):
    monkeypatch.setattr("kinpipe.protocol.folds.add_negative_pairs", None)
    subjects = np.arange(2 * family_count)
    videos = pd.DataFrame(
        {"video": subjects, "subject": subjects, "family": subjects // 2, "age": np.nan, "visit": None}
    )
    links = pd.DataFrame({"subject_a": subjects[::2], "subject_b": subjects[1::2], "relation": "F-S"})
    with pytest.raises(KinpipeError, match="the limit is 20 million"):
        make_pairs(Samples(videos, DatasetProvenance(dataset="large")), links, PairsParams(protocol), "relation")
