// The wall in 3D. It is drawn only when something changes, and keeps the triangles that it has been sent.
import { OrbitControls, THREE } from "nicegui-scene";

export default {
  template: `<div class="model"><canvas></canvas></div>`,
  mounted() {
    const canvas = this.$el.firstChild;
    try {
      // With no graphics card, smoothing the edges would take most of an edit's time.
      const probe = document.createElement("canvas").getContext("webgl2");
      const software = /swiftshader|llvmpipe/i.test(probe.getParameter(probe.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? probe.RENDERER));
      this.renderer = new THREE.WebGLRenderer({ canvas, antialias: !software });
    } catch {
      this.$el.textContent = "This browser has no WebGL, so there is no 3D view.";
      this.$el.style.cssText = "color: #fff; padding: 1em";
      return;
    }
    this.renderer.setPixelRatio(devicePixelRatio);
    this.renderer.setClearColor("#23282e");
    this.camera = new THREE.PerspectiveCamera(30);
    this.controls = new OrbitControls(this.camera, canvas);
    this.controls.zoomToCursor = true;
    this.controls.addEventListener("change", this.draw);
    const sun = new THREE.DirectionalLight(0xffffff, 1.7);
    sun.position.set(-4, 6, 8);
    this.scene = new THREE.Scene().add(new THREE.AmbientLight(0xffffff, 1.8), sun, (this.group = new THREE.Group()));
    this.geometries = new Map();
    this.materials = new Map();
    new ResizeObserver(() => {
      this.renderer.setSize(canvas.clientWidth, canvas.clientHeight, false);
      this.camera.aspect = canvas.clientWidth / canvas.clientHeight;
      this.draw();
    }).observe(canvas);
  },
  methods: {
    show({ src, size, pieces, edits }) {
      if (!this.renderer) return;
      if (src + size != this.wall) this.begin(src, size);
      const before = this.geometries;
      this.geometries = new Map(pieces.map(({ key, corners }) => [key, before.get(key) ?? this.geometry(corners, size)]));
      before.forEach((geometry, key) => this.geometries.has(key) || geometry.dispose());
      this.group.children.forEach(mesh => mesh.dispose());
      this.group.clear();
      for (const { key, colour, copies } of pieces) {
        if (!this.materials.has(colour)) this.materials.set(colour, new THREE.MeshLambertMaterial({ color: colour }));
        const mesh = new THREE.InstancedMesh(this.geometries.get(key), this.materials.get(colour), copies.length);
        copies.forEach(([x, y, across, up], at) => mesh.setMatrixAt(at, new THREE.Matrix4().makeScale(across, up, 1).setPosition(x, y, 0)));
        mesh.frustumCulled = false;
        this.group.add(mesh);
      }
      this.edits = edits;
      this.draw();
    },
    begin(src, [width, height]) {
      this.wall = src + [width, height];
      this.materials.get(null)?.map.dispose();
      const map = new THREE.TextureLoader().load(src, this.draw), canvas = this.renderer.domElement;
      map.colorSpace = THREE.SRGBColorSpace;
      this.materials.set(null, new THREE.MeshLambertMaterial({ map, side: THREE.DoubleSide }));
      const away = 2.1 * Math.max(height, (width * canvas.clientHeight) / canvas.clientWidth);
      Object.assign(this.camera, { near: away / 100, far: away * 30 });
      this.camera.position.set(width / 2 + 0.35 * away, height / 2 + 0.08 * away, away);
      this.controls.target.set(width / 2, height / 2, 0);
      this.controls.update();
    },
    geometry(text, [width, height]) {
      const letters = atob(text), bytes = new Uint8Array(letters.length);
      for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
      const points = new Float32Array(bytes.buffer), uvs = new Float32Array((points.length / 3) * 2);
      for (let at = 0; at < uvs.length; at++) uvs[at] = points[(at >> 1) * 3 + (at & 1)] / (at & 1 ? height : width);
      const geometry = new THREE.BufferGeometry().setAttribute("position", new THREE.BufferAttribute(points, 3));
      geometry.setAttribute("uv", new THREE.BufferAttribute(uvs, 2)).computeVertexNormals();
      return geometry;
    },
    draw() {
      this.frame ||= requestAnimationFrame(() => {
        this.frame = 0;
        this.camera.updateProjectionMatrix();
        this.renderer.render(this.scene, this.camera);
        if (this.edits) Object.assign(this.$el.dataset, { edits: this.edits, triangles: this.renderer.info.render.triangles });
      });
    },
  },
};
