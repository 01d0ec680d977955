# The operator's settings. Every key is described in docs/configuration.md; try this file with `dukou check config.yaml`.
# Secrets come from the environment, as ${NAME}.

server:
  listen: 127.0.0.1:8080
  # public_url: https://bot.example.org   # for links in comments
  data_dir: .dukou                        # mirrors, logs, builds, the embedded store; relative to this file
  # redis_url: ${REDIS_URL}               # instead of the embedded store. Replicas share it, and data_dir
  runner_token: ${DUKOU_RUNNER_TOKEN}     # what `dukou runner` joins with
  # viewer_token: ${DUKOU_VIEWER_TOKEN}     # opens the pages, logs and metric labels of private repositories
  # operator_token: ${DUKOU_OPERATOR_TOKEN} # for `dukou pause --server URL` and the like, from another machine

forges:
  gitcode:                                # its name: webhooks go to /webhook/gitcode
    kind: gitcode                         # or gitee, github, gitea
    token: ${GITCODE_TOKEN}
    webhook_secret: ${GITCODE_WEBHOOK_SECRET}
    # webhook_mode: password              # default: signature
    # These five default by kind:
    # api_url: https://api.gitcode.com/api/v5
    # web_url: https://gitcode.com        # also where git fetches OWNER/REPO.git
    # calls_per_minute: 50
    # calls_per_hour: 4000
    # poll_seconds: 60

repos:
  - forge: gitcode
    name: your-org/your-repo              # or your-org/*, from which a named entry inherits
    # community: your-org/community       # where sig-info.yaml and org-info.yaml live
    # infrastructure: your-org/infrastructure   # where the organisation's .infra/robot.yaml lives
    # shadow: true                        # decide, but write nothing to the forge
    # cla:
    #   check_url: https://cla.example.org/api/v1/individual-signing/LINK
    #   sign_url: https://cla.example.org/sign
    #   label_prefix: ascend-cla          # the labels are ascend-cla/yes and ascend-cla/no
    rules:                                # defaults for the keys of .infra/dukou.yaml (docs/owners.md)
      lgtm_need_nums: 2
      approve_need_nums: 1
      default_merge_method: squash
