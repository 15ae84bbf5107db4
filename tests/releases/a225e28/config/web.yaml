# A web application or its task workers, under gunicorn, uWSGI, uvicorn or Celery. None of them needs a file; these are
# the settings that some want. docs/web-applications.md says when.

# Every worker that is replaced leaves its shards behind, and this clears them up. Scrape the exporter once it is on,
# and not the application. Under systemd it needs drop-ins/compaction.conf.
compaction:
  enabled: false
  follow_rules: true

rules:
  # One series for the whole application, in place of one for each worker:
  # - {match: myapp_requests_in_progress, within_rank: livesum}
  # Django with PROMETHEUS_EXPORT_MIGRATIONS. The process that loads Django sets these, and its forks hold 0:
  # - {match: "django_migrations_*", within_rank: livemax}
  # LiteLLM, where any client can make these labels grow:
  # - {match: "litellm_*", drop_labels: [client_ip, user_agent]}
  # One budget for each key, from the worker that changed it last, and none for a key that has fallen out of use:
  # - {match: "litellm_remaining_*", within_rank: mostrecent, max_age: 1d}
