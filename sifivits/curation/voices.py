"""Clustering speaker embeddings, to find several people where one is expected."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

# Of `likeness`, with Resemblyzer's embeddings. One actor's emotions lie between the two values.
OTHER_VOICE, MAYBE_OTHER_VOICE = 0.8, 0.87
FIRST_CLUSTERS, MAX_CLUSTERED = 12, 2000
USUAL_COSINE = 0.8  # between two clips of one voice

Embeddings = NDArray[np.floating]  # [clips, channels], each of unit length


def cluster_voices(embeddings: Embeddings, max_likeness: float = OTHER_VOICE) -> list[Embeddings]:
    """Return the embeddings of each voice. Of very many clips, only a sample is used."""
    sample = embeddings[:: 1 + len(embeddings) // MAX_CLUSTERED]
    if len(sample) < 2:
        return [sample]
    labels = fcluster(
        linkage(sample, "ward"), min(FIRST_CLUSTERS, 1 + len(sample) // 2), "maxclust"
    )
    voices = [sample[labels == label] for label in dict.fromkeys(labels)]
    while len(voices) > 1:
        pairs = [(i, j) for j in range(len(voices)) for i in range(j)]
        first, second = max(pairs, key=lambda pair: likeness(voices[pair[0]], voices[pair[1]]))
        if likeness(voices[first], voices[second]) < max_likeness:
            break
        voices[first] = np.concatenate([voices[first], voices.pop(second)])
    return sorted(voices, key=len, reverse=True)


def nearest_voices(embeddings: Embeddings, voices: list[Embeddings]) -> NDArray[np.int64]:
    """The index of each clip's voice."""
    centroids = np.array([voice.mean(0) for voice in voices])
    return (embeddings @ centroids.T / np.linalg.norm(centroids, axis=1)).argmax(1)


def likeness(first: Embeddings, second: Embeddings) -> float:
    """The mean cosine between two groups, relative to that within them. One voice gives about 1."""
    within = [_mean_cosine(group) for group in (first, second) if len(group) > 1] or [USUAL_COSINE]
    return float(first.mean(0) @ second.mean(0) / np.mean(within))


def _mean_cosine(group: Embeddings) -> float:
    return float((np.square(group.sum(0)).sum() - len(group)) / (len(group) * (len(group) - 1)))
