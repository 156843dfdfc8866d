// A wall's picture with its windows. Dragging is drawn here, and each finished gesture goes to Python.
const SIDES = [[0, 1], [2, 1], [2, 3], [0, 3], [0], [1], [2], [3]];

export default {
  template: `
    <svg :viewBox="view.join(' ')" style="cursor: crosshair" @pointerdown="down" @pointermove="drag" @pointerup="up"
         @wheel.prevent="zoom" @contextmenu.prevent>
      <image :href="src" :width="size[0]" :height="size[1]" preserveAspectRatio="none" />
      <g v-for="one in windows" :key="one.id" :data-window="one.id" :transform="placed(one)" style="cursor: move">
        <rect width="1" height="1" :fill="selected.includes(one.id) ? '#ffffff50' : 'transparent'" />
        <path :d="drawings[one.drawing]" fill="none" stroke="#000" :stroke-width="one.marked ? 4.5 : 2.5" opacity="0.5" />
        <path :d="drawings[one.drawing]" fill="none" :stroke="one.unbuilt ? 'red' : one.colour"
              :stroke-width="one.marked ? 2.5 : 1.2" :stroke-dasharray="one.unbuilt ? '4 3' : null" />
      </g>
      <circle v-for="one in windows.filter(one => one.confirmed)" :cx="boxOf(one)[2]" :cy="boxOf(one)[1]" :r="4 * unit"
              fill="#2ecc71" stroke="#000" :stroke-width="unit" pointer-events="none" />
      <rect v-for="([x, y], at) in handles" :data-handle="at" :x="x - 4 * unit" :y="y - 4 * unit" :width="8 * unit"
            :height="8 * unit" fill="#fff" stroke="#000" style="cursor: grab" />
      <rect v-if="band" :x="band[0]" :y="band[1]" :width="band[2] - band[0]" :height="band[3] - band[1]"
            fill="#ffffff30" stroke="#fff" :stroke-dasharray="gesture.shift ? '4 3' : null" />
      <template v-if="corners">
        <polygon :points="quad.join(' ')" fill="#ffd54a20" stroke="#ffd54a" stroke-width="2" />
        <circle v-for="([x, y], at) in quad" :data-corner="at" :cx="x" :cy="y" :r="10 * unit" fill="#ffd54a90"
                stroke="#000" :stroke-width="unit" style="cursor: grab" />
      </template>
    </svg>`,
  props: ["src", "size", "windows", "drawings", "selected", "corners", "epoch"],
  data: () => ({ view: [0, 0, 1, 1], frame: [1, 1], gesture: null, moved: {}, last: {} }),
  mounted() {
    this.observer = new ResizeObserver(([{ contentRect }]) => (this.frame = [contentRect.width, contentRect.height]));
    this.observer.observe(this.$el.parentElement);
  },
  unmounted() {
    this.observer.disconnect();
  },
  watch: {
    src: { handler: "fit", immediate: true },
    windows() {
      if (!this.gesture) this.moved = {};
    },
    selected(now, before) {
      const one = this.windows.find(one => one.id == now[0]), [x, y, width, height] = this.view;
      if (!one || now[0] == before[0] || this.gesture) return;
      const [left, top, right, bottom] = one.box, [across, down] = this.frame.map(side => (side * this.unit) / 2);
      if (Math.abs(left - x - width / 2) > across || Math.abs(top - y - height / 2) > down)
        this.view = [(left + right - width) / 2, (top + bottom - height) / 2, width, height];
    },
  },
  computed: {
    unit() {
      return Math.max(this.view[2] / this.frame[0], this.view[3] / this.frame[1]);
    },
    handles() {
      const one = this.selected.length == 1 && this.windows.find(one => one.id == this.selected[0]);
      if (!one) return [];
      const box = this.boxOf(one), roomy = Math.min(box[2] - box[0], box[3] - box[1]) > 30 * this.unit;
      const along = (sides, axis) => box[sides.find(side => side % 2 == axis)] ?? (box[axis] + box[axis + 2]) / 2;
      return SIDES.slice(0, roomy ? 8 : 4).map(sides => [along(sides, 0), along(sides, 1)]);
    },
    band() {
      const { kind, from, to, far } = this.gesture ?? {};
      return kind == "band" && far ? [Math.min, Math.max].flatMap(pick => [0, 1].map(axis => pick(from[axis], to[axis]))) : null;
    },
    quad() {
      return this.corners.map((corner, at) => this.moved["corner" + at] ?? corner);
    },
  },
  methods: {
    fit() {
      const [width, height] = this.size;
      this.view = [-0.03 * width, -0.03 * height, 1.06 * width, 1.06 * height];
    },
    boxOf(one) {
      return this.moved[one.id] ?? one.box;
    },
    placed(one) {
      const [x0, y0, x1, y1] = this.boxOf(one);
      return `translate(${x0} ${y0}) scale(${x1 - x0 || 0.01} ${y1 - y0 || 0.01})`;
    },
    at(event) {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.$el.getScreenCTM().inverse());
      return [x, y];
    },
    zoom(event) {
      const by = Math.exp(event.deltaY / 500), [x, y] = this.at(event), [left, top, width, height] = this.view;
      this.view = [x + (left - x) * by, y + (top - y) * by, width * by, height * by];
      if (this.view[2] > 1.06 * this.size[0]) this.fit();
    },
    down(event) {
      const { window: id, handle, corner } = event.target.closest("[data-window], [data-handle], [data-corner]")?.dataset ?? {};
      const shift = event.shiftKey || event.ctrlKey || event.metaKey, from = this.at(event);
      const kind = event.button || (this.corners && !corner) ? "pan" : corner ? "corner" : handle ? "resize" : id && !shift ? "move" : "band";
      const ids = kind == "resize" || this.selected.includes(+id) ? this.selected : [+id];
      const boxes = Object.fromEntries(this.windows.filter(one => ids.includes(one.id)).map(one => [one.id, this.boxOf(one)]));
      // Deleting renumbers the windows, so each goes to Python with the box by which it was known here.
      const known = Object.fromEntries(this.windows.filter(one => one.id == id || ids.includes(one.id)).map(one => [one.id, one.box]));
      this.gesture = { kind, id, known, corner, sides: SIDES[handle] ?? [0, 1, 2, 3], shift, from, to: from, boxes, epoch: this.epoch };
      document.activeElement?.blur();
      this.$el.setPointerCapture(event.pointerId);
    },
    drag(event) {
      const gesture = this.gesture;
      if (!gesture) return;
      gesture.to = this.at(event);
      const by = [0, 1].map(axis => gesture.to[axis] - gesture.from[axis]);
      if (!(gesture.far ||= Math.hypot(...by) > 3 * this.unit)) return;
      if (gesture.kind == "pan") this.view = this.view.map((value, at) => value - (by[at] ?? 0));
      else if (gesture.kind == "corner") this.moved["corner" + gesture.corner] = gesture.to;
      else if (gesture.kind != "band")
        for (const [id, box] of Object.entries(gesture.boxes))
          this.moved[id] = box.map((value, side) => value + (gesture.sides.includes(side) ? by[side % 2] : 0));
    },
    up(event) {
      const { kind, id, known, far, shift, boxes, epoch } = this.gesture ?? { kind: "pan" }, band = this.band;
      const send = (what, values) => this.$emit("gesture", { what, epoch, known, ...values });
      this.gesture = null;
      const roomy = band && Math.min(band[2] - band[0], band[3] - band[1]) > 7 * this.unit;
      if (!window.socket.connected) this.moved = {};
      else if (kind == "corner") send("corners", { corners: this.quad });
      else if (kind == "pan" || (kind == "resize" && !far)) return;
      else if (band && (shift || roomy)) send(shift ? "enclose" : "add", { box: band });
      else if (far && !band) send("move", { boxes: Object.fromEntries(Object.keys(boxes).map(id => [id, this.moved[id]])) });
      else {
        const twice = id && String(known[id]) == this.last.box && event.timeStamp - this.last.time < 400;
        send(twice && !shift ? "cluster" : "click", { id: id ? +id : null, shift });
        this.last = { box: String(known[id]), time: event.timeStamp };
      }
    },
  },
};
