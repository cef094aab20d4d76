"""What a mixture of regressions expects of the response."""

import numpy as np

from mixpipe.backends.block import assign_block
from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.data import Data
from mixpipe.core.source import Piece
from mixpipe.core.sparse import as_dense
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters


def regression_of(family: Specification) -> ConditionalFamily | None:
    return family.family if isinstance(family.family, ConditionalFamily) else None


def coefficients_of(family: Specification, parameters: Parameters) -> dict[str, list[float]]:
    """Each term's coefficient in each component; nothing for a model that is no regression."""
    if not (regression := regression_of(family)):
        return {}
    return dict(zip(regression.terms, parameters["coefficients"].T.tolist(), strict=True))


def expected_response(family: Specification, parameters: Parameters, rows: object) -> Array:
    """The components' expectations, averaged by each row's prior. The response is not read."""
    regression, part = regression_of(family), family.parts[0]
    assert regression
    scorer, log_weights = family.scorer(parameters), np.log(parameters["weights"])
    unread = part.indices[~np.isin(regression.columns, regression.predictors)]

    def expected(first_row: int, piece: Piece) -> list[Array]:
        cells = as_dense(piece.rows).astype(float)
        cells[:, unread] = np.nan
        family.check_rows(cells, first_row)
        priors = assign_block(family.encode(cells), scorer, log_weights)[2]
        return [np.vecdot(priors, regression.expected_response(parameters, part.cells(cells)).T)]

    return np.concatenate(Data(rows).source.fold(expected, lambda first, second: first + second))
