from .data.io import read_table as read_table
from .estimators.loading import load as load
from .pipelines.estimators import PipelineClassifier as PipelineClassifier
from .pipelines.estimators import PipelineRegressor as PipelineRegressor
from .runtime import ClusterError as ClusterError
from .space import Choice as Choice
from .space import Float as Float
from .space import Int as Int
from .space import Space as Space
from .study import AsyncHalving as AsyncHalving
from .study import Hyperband as Hyperband
from .study import Pruned as Pruned
from .study import Study as Study
from .study import SuccessiveHalving as SuccessiveHalving
from .study import Trial as Trial
from .study import TrialsFailed as TrialsFailed
from .study import fmin as fmin
from .study import load_study as load_study
from .study.callbacks import lightgbm_callback as lightgbm_callback
from .study.callbacks import xgboost_callback as xgboost_callback
from .study.optuna_sampler import OptunaSampler as OptunaSampler
from .study.search_cv import SearchCV as SearchCV
from .tabular.ready import AutoClassifier as AutoClassifier
from .tabular.ready import AutoRegressor as AutoRegressor
from .vision.estimator import ImageClassifier as ImageClassifier
from .vision.estimator import ImageRegressor as ImageRegressor

__version__: str
