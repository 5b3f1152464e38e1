#include "ctl/top/detail-view.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"
#include "ctl/show/histogram.h"
#include "ctl/top/figures.h"
#include "ctl/top/screen.h"

/* Has room for an escape, so that folding always gets somewhere. */
#define NARROWEST_PANEL 20

/* Rows of escaped text that fit the screen. */
struct panel {
	ARRAY(char *);
};

static void add_folded(struct panel *panel, const char *escaped)
{
	while (*escaped) {
		size_t length = shown_length(escaped, COLS);

		must_append(panel, must(strndup(escaped, length)));
		escaped += length;
	}
}

static void describe_histogram(FILE *stream, const struct model *model, const struct line *line)
{
	AUTO(sheet) sheet = subject_sheet(&model->source, &line->subject, model->recent_histogram);

	if (sheet)
		show_histogram(stream, (struct terminal){ .columns = COLS }, sheet->rows,
			       sheet->row_count, sheet->seconds);
}

static void describe_counter(FILE *stream, const struct line *line)
{
	AUTO_FREE char *name = escape_cell(line->label);
	AUTO_FREE char *total = figure_exact(line->total.value);
	AUTO_FREE char *delta = figure_exact(line->delta);
	double peak = line->rate;

	for (size_t i = 0; i < line->history.count; i++)
		peak = MAX(peak, line->history.rates[i]);

	AUTO_FREE char *peak_text = figure_short(peak);

	fprintf(stream, "%s\n", name);
	if (line->key->quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED)
		fprintf(stream, "total %s%s", total, line->total.overflow ? " (overflow)" : "");
	if (line->has_rate)
		fprintf(stream, ", change %s%s, peak %s/s", line->delta > 0 ? "+" : "", delta,
			peak_text);
	if (line->key->quality != TALLY_MAP_KEY_QUALITY_EXACT) {
		AUTO_FREE char *note = escape_line(line->key->note);

		fprintf(stream, "\n%s", note);
	}
}

static struct panel describe(const struct model *model, const struct line *line)
{
	AUTO_FREE char *text = NULL;
	struct panel panel = { 0 };
	size_t size;
	FILE *stream = must(open_memstream(&text, &size));

	if (line->subject.is_histogram)
		describe_histogram(stream, model, line);
	else
		describe_counter(stream, line);
	fclose(stream);
	for (char *rest = text, *row; (row = strsep(&rest, "\n"));)
		add_folded(&panel, row);
	return panel;
}

static void draw_rule(const struct model *model, const struct line *line, int row)
{
	for (int column = 0; column < COLS; column++)
		screen_put(row, column, INK_FAINT, locale_is_utf8() ? "\u2500" : "-");
	if (line->subject.is_histogram)
		screen_put(row, 2, INK_PLAIN,
			   model->recent_histogram ? " last interval (i: all samples) "
						   : " all samples (i: last interval) ");
}

/* A bucket's row ends with its bar. */
static void draw_row(int row, const char *text)
{
	const char *last_word = strrchr(text, ' ');

	screen_put(row, 0, INK_PLAIN, text);
	if (text[strspn(text, " ")] == '[' && last_word && !strpbrk(last_word, "0123456789"))
		screen_put(row, (int)(shown_width(text) - shown_width(last_word)), INK_GRAPH,
			   last_word);
}

int detail_view_draw(const struct model *model, int bottom, int most)
{
	const struct line *line = model_selected(model);

	if (!line || most < 3 || COLS < NARROWEST_PANEL)
		return 0;

	struct panel panel = describe(model, line);
	int count = (int)panel.count;
	int room = MIN(count, most - 1);
	int shown = room < count ? room - 1 : room;

	draw_rule(model, line, bottom - room - 1);
	for (int i = 0; i < count; i++) {
		if (i < shown)
			draw_row(bottom - room + i, panel.items[i]);
		free(panel.items[i]);
	}
	free(panel.items);
	if (shown < count)
		screen_print(bottom - 1, 0, INK_FAINT, "(%d more rows need a taller window)",
			     count - shown);
	return room + 1;
}
