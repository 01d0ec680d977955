# The plugins that dukou's own tests use would be most of the cost of each job.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
