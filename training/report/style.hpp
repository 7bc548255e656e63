#pragma once

#include <string_view>

namespace lamina::training {

// Blue and orange or red stay apart for colour-blind readers.
constexpr std::string_view report_style = R"css(
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2430; background: #fff;
       max-width: 1160px; margin: 0 auto; padding: 16px 20px 48px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 12px 0 4px }
h2 { font-size: 19px; margin: 32px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #d9dee6 }
h3 { font-size: 16px; margin: 22px 0 6px }
.note { color: #566072; margin: 4px 0 10px }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; margin: 16px 0 }
.tiles div { background: #f2f5f9; border-radius: 6px; padding: 8px 16px; color: #566072 }
.tiles b { display: block; font-size: 22px; color: #1d2430 }
.tiles small { display: block; font-size: 13px; color: #1d2430 }
h3 + .tiles { margin-top: 0 }
.minor b { font-size: 16px }
.minor div { font-size: 13px; padding: 6px 12px }
.verdict { background: #fff4e5; border-left: 4px solid #dd7400; padding: 10px 14px; margin: 16px 0 }
.columns { display: grid; gap: 12px 32px;
           grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)) }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(640px, 100%), 1fr)) }
.charts { display: grid; gap: 12px 20px;
          grid-template-columns: repeat(auto-fill, minmax(min(350px, 100%), 1fr)) }
figure { margin: 0 }
figcaption b { display: block }
.columns > figure { margin-top: 22px }
.key { font-size: 13px; color: #566072; margin-right: 12px; display: inline-block }
.key::before { content: ''; display: inline-block; width: 18px; margin: 0 5px 3px 0;
               border-top: 3px solid var(--ink) }
.key.guide::before { border-top: 2px dashed #566072 }
.train, .scatter, .actual { --ink: #1f66c1 }
.validation, .forecast { --ink: #dd7400 }
.last-value { --ink: #7b8494 }
.line0 { --ink: #1f66c1 }
.line1 { --ink: #dd7400 }
.line2 { --ink: #1d2430 }
.line3 { --ink: #56b4e9 }
.line4 { --ink: #cc79a7 }
.level { align-items: end }
.chart circle.mark { fill: #fff; stroke: var(--ink); stroke-width: 2 }
.chart { display: block; width: 100%; font-size: 12px }
.chart text { fill: #566072 }
.chart path, .chart polyline { fill: none }
.chart polyline { stroke: var(--ink); stroke-width: 1.6; stroke-linejoin: round }
.chart polygon { fill: var(--ink); opacity: .16 }
.chart circle { fill: var(--ink) }
.scatter circle { opacity: .45 }
.grid { stroke: #e9ecf1 }
.axis { stroke: #9aa3b2 }
path.guide { stroke: #566072; stroke-dasharray: 5 4 }
.matrix { max-width: 100%; fill: #1d2430 }
.matrix text { white-space: pre }
.ground { fill: #fafbfc; stroke: #d9dee6 }
.right { fill: #1f66c1 }
.wrong { fill: #cf2e2e }
.count, .side { text-anchor: middle }
.side { font-size: 13px; font-weight: bold }
.light { fill: #fff }
.table { max-height: 560px; overflow: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 3px 12px; border-bottom: 1px solid #e9ecf1 }
th { position: sticky; top: 0; background: #f2f5f9; white-space: nowrap }
.layers td { white-space: nowrap }
.number { text-align: right; white-space: nowrap }
.mistakes { display: grid; gap: 18px 16px; font-size: 13px; margin-bottom: 18px;
            grid-template-columns: repeat(auto-fill, minmax(176px, 1fr)) }
.explained { grid-template-columns: repeat(auto-fill, minmax(min(356px, 100%), 1fr)) }
.mistakes div { display: flex; gap: 4px; position: relative; margin-bottom: 4px }
.mistakes img { flex: 1; min-width: 0; width: 0; aspect-ratio: 1; object-fit: contain;
                background: #f2f5f9 }
.mistakes small { position: absolute; right: 0; bottom: 0; padding: 0 6px; font-size: inherit;
                  color: #fff; background: #1d2430 }
.panels { display: flex; flex-wrap: wrap; gap: 2px 6px; margin: 16px 0; font-size: 13px;
          color: #566072 }
.panels figcaption { width: 100%; font-weight: bold; color: #1d2430 }
.panels figcaption span { font-weight: normal; color: #566072; margin-left: 8px }
.panels div { flex: 1 1 150px; max-width: 360px }
.panels img { display: block; width: 100% }
.legend { position: sticky; top: 0; background: #fff; margin: 0; padding: 6px 0; font-size: 13px }
.legend span { display: inline-block; margin-right: 10px }
.swatch { display: inline-block; width: 12px; height: 12px; margin-right: 4px; vertical-align: -2px;
          border: 1px solid #9aa3b2 }
.mistakes span { display: block }
.mistakes .note { margin: 0; font-size: 12px }
pre { background: #f2f5f9; padding: 12px; font-size: 13px; max-height: 560px; overflow: auto }
pre.sample { white-space: pre-wrap }
@media print { .table, pre { max-height: none } }
)css";

}  // namespace lamina::training
