"""Sum-product and max-product on trees and forests of discrete variables."""

from forback.trees.errors import CycleError, ImpossibleTreeError
from forback.trees.factors import FactorTree
from forback.trees.model import Tree
from forback.trees.results import Assignment, FactorAssignment, FactorMarginals, Marginals
from forback.trees.shapes import parents_of

__all__ = [
    "Assignment",
    "CycleError",
    "FactorAssignment",
    "FactorMarginals",
    "FactorTree",
    "ImpossibleTreeError",
    "Marginals",
    "Tree",
    "parents_of",
]
