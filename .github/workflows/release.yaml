# A tag such as v0.1.0 publishes binaries, an image for amd64 and arm64, and the chart.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the crate's and the chart's version
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -qxF "version: ${GITHUB_REF_NAME#v}" deploy/helm/azlb/Chart.yaml
          grep -qxF "appVersion: ${GITHUB_REF_NAME#v}" deploy/helm/azlb/Chart.yaml
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 test --locked

  build:
    needs: check
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image, and try it
        run: |
          docker build -f deploy/Dockerfile -t "azlb:$ARCH" .
          docker run --rm -i --read-only --network none "azlb:$ARCH" check -f - <testdata/manifests/healthy.yaml
          test "$(docker image inspect -f '{{.Size}}' "azlb:$ARCH")" -lt 30000000
          docker build -f deploy/Dockerfile --build-arg RUN_AS=0:0 -t "azlb:root-$ARCH" .
      - name: Pack the image and its binary
        run: |
          mkdir out
          docker save -o "out/image-$ARCH.tar" "azlb:$ARCH" "azlb:root-$ARCH"
          docker cp "$(docker create "azlb:$ARCH"):/usr/local/bin/cloud-controller-manager" .
          tar -czf "out/azlb-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" cloud-controller-manager LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: out

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: linux-*
          path: out
          merge-multiple: true
      - name: Name what is published
        run: |
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >>"$GITHUB_ENV"
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load -i "out/image-$arch.tar"
          done
          for kind in '' root-; do
            tag=$IMAGE:$VERSION${kind:+-root}
            for arch in amd64 arm64; do
              docker tag "azlb:$kind$arch" "$tag-$arch"
              docker push "$tag-$arch"
            done
            docker buildx imagetools create -t "$tag" "$tag-amd64" "$tag-arm64"
          done
      - name: Push the chart, with that image as its default
        run: |
          sed -i -e '/# No image is published/d' -e "s|^  repository: azlb$|  repository: $IMAGE|" deploy/helm/azlb/values.yaml
          helm package deploy/helm/azlb --destination out
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "out/azlb-$VERSION.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Create the release
        working-directory: out
        run: |
          sha256sum azlb-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file ../CHANGELOG.md azlb-* SHA256SUMS
