"""Each cell's two best classes into a run-length mask a class, at the image's size."""

import cv2
import numpy as np

from visiontool.core.masks import BACKGROUND, encode_class_map
from visiontool.core.records import Finding
from visiontool.tasks.task import Outputs, Query

FINEST_SIDE = 1600  # boundaries are placed on a grid of at most this many pixels a side
SPECK_SHARE, SPECK_SCORE = 0.1, 0.65  # a speck is under both: of its class's largest region; mean


def without_specks(score: np.ndarray, won: np.ndarray) -> np.ndarray:
    """A class's scores, less the small and doubtful regions among the cells that it has won."""
    count, regions = cv2.connectedComponents(won.view(np.uint8))
    if count > 2:  # region 0 is all the other cells
        regions = regions[won]
        sizes = np.bincount(regions)
        means = np.bincount(regions, score[won]) / sizes.clip(1)
        specks = (sizes < SPECK_SHARE * sizes.max()) & (means < SPECK_SCORE)
        score[won] *= ~specks[regions]
    return score


def read_masks(outputs: Outputs, query: Query) -> list[Finding]:
    # Transposed throughout, since COCO's runs go down the columns.
    scores, classes = (outputs[name].swapaxes(1, 2).copy() for name in ("scores", "classes"))
    cells = np.bincount(classes[0].ravel(), minlength=len(query.card.labels) + 1)
    confidence = np.bincount(classes[0].ravel(), scores[0].ravel(), len(cells)) / cells.clip(1)
    # A doubtful class leaves its cells to the next best, and the background is never in doubt.
    sure = np.append(confidence[:-1] >= query.threshold, True)
    left = ~sure[classes[0]]
    wanted = np.append(query.wanted(confidence[:-1]), False)

    shrink = min(1, FINEST_SIDE / max(query.width, query.height))
    size = max(1, round(query.height * shrink)), max(1, round(query.width * shrink))
    best = np.zeros(size[::-1], np.float32)
    class_map = np.full(size[::-1], BACKGROUND, np.int16)
    for index in np.flatnonzero(sure & (cells > 0)):
        own = classes == index
        score = cv2.resize(without_specks((scores * own).sum(0), own[0] | own[1] & left), size)
        label = int(index) if wanted[index] else BACKGROUND
        class_map += (score > best) * (label - class_map)  # quicker than a masked copy
        np.maximum(best, score, out=best)
    full_size = query.height, query.width
    class_map = cv2.resize(class_map, full_size, interpolation=cv2.INTER_NEAREST_EXACT)
    return [
        query.finding(index, confidence[index], area=area, mask=mask)
        for index, (mask, area) in encode_class_map(class_map.T).items()
    ]
