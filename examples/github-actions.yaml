# Deploys only if a rollout of the new image loses no request. Copy this to .github/workflows/, and
# gate.yaml beside your manifests in k8s/. It passes actionlint, and has not been run on GitHub.
name: deploy
on:
  push:
    branches: [main]
permissions:
  contents: read

env:
  # Variables of your repository: where lab's source is, and the commit to use.
  LAB_URL: ${{ vars.LAB_URL }}
  LAB_COMMIT: ${{ vars.LAB_COMMIT }}

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6

      - name: Load the kernel's modules
        run: |
          sudo modprobe --all nf_tables nft_compat nf_conntrack nf_conntrack_netlink \
            xt_bpf xt_mark ipt_REJECT veth
          sudo sysctl -w fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288

      - name: Restore lab, kind and the node image
        id: cache
        uses: actions/cache/restore@v5
        with:
          # The commit fixes every pin.
          key: lab-${{ runner.arch }}-${{ env.LAB_COMMIT }}
          path: ~/.cache/lab

      - name: Load the node image
        if: steps.cache.outputs.cache-hit == 'true'
        run: docker load --input ~/.cache/lab/node.tar

      - name: Build lab, and have it fetch the node image
        if: steps.cache.outputs.cache-hit != 'true'
        run: |
          cargo install --locked --git "$LAB_URL" --rev "$LAB_COMMIT" --root ~/.cache/lab lab
          ~/.cache/lab/bin/lab doctor
          docker save --output ~/.cache/lab/node.tar localhost/lab-node

      - name: Save them, whatever the gate will say
        if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          key: ${{ steps.cache.outputs.cache-primary-key }}
          path: ~/.cache/lab

      - name: Build the service
        run: docker build --tag web:candidate .

      # Only `holds` exits 0 here: a run without evidence stops the deploy too.
      - name: Roll it out under load
        run: ~/.cache/lab/bin/lab run k8s/gate.yaml --out lab-records

      - name: Show the verdict on the job's page
        if: ${{ !cancelled() && hashFiles('lab-records/*.jsonl.zst') != '' }}
        run: ~/.cache/lab/bin/lab export lab-records >>"$GITHUB_STEP_SUMMARY"

      - name: Upload the report and the records
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: lab-report
          path: lab-records

  deploy:
    needs: gate
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: Deploy, in whatever way you do
        run: ./deploy.sh
