# scripts/package builds and strips the program, and lays the files out under the macro "stage".
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _buildhost localhost
%global _binary_payload w6.xzdio

Name: multiproc-exporter
Version: @VERSION@
Release: 1
Summary: Prometheus exporter for Python's multiprocess metric files
License: See /usr/share/doc/multiproc-exporter/licenses/NOTICE
AutoReqProv: no
Requires(pre): /usr/sbin/useradd

%description
Reads the files that prometheus_client writes in multiprocess mode, and serves
them to Prometheus for each rank and for the whole service.

%install
cp -a "%{stage}/." "%{buildroot}"

%pre
getent passwd %{name} >/dev/null ||
  /usr/sbin/useradd --system --user-group --no-create-home --home-dir / --shell /sbin/nologin %{name}

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl stop '%{name}@*.service' 'multiproc-restart-stalled@*.timer' || true
  systemctl disable --now %{name}.socket %{name}.service || true
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  [ "$1" = 0 ] || systemctl try-restart %{name}.service '%{name}@*.service' || true
fi

%files
%dir /etc/%{name}
%config(noreplace) /etc/%{name}/config.yaml
/usr/bin/%{name}
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/%{name}.conf
/usr/share/bash-completion/completions/%{name}
/usr/share/man/man1/%{name}.1.gz
/usr/share/%{name}
%dir /usr/share/doc/%{name}
%doc /usr/share/doc/%{name}/README.md
%doc /usr/share/doc/%{name}/CHANGELOG.md
%doc /usr/share/doc/%{name}/docs
%doc /usr/share/doc/%{name}/src
%license /usr/share/doc/%{name}/licenses
