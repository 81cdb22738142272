//! The members' tables as one, which later rows can be added to.

use flotilla_admin::get::Item;
use flotilla_api::text;

const GAP: usize = 3;

/// Members of different versions may have different columns, so cells are placed by column name.
pub(super) struct Table {
    spans_namespaces: bool,
    is_wide: bool,
    /// Each with its width so far.
    columns: Vec<(String, usize)>,
}

impl Table {
    pub(super) fn new(spans_namespaces: bool, is_wide: bool) -> Self {
        Self {
            spans_namespaces,
            is_wide,
            columns: Vec::new(),
        }
    }

    /// The rows, under a header if they bring a column that has none yet.
    pub(super) fn render(&mut self, items: &[Item]) -> String {
        let rows: Vec<_> = items.iter().map(|item| self.cells(item)).collect();
        let known = self.columns.len();
        // The fullest row first, so that a row with few cells does not set the order.
        let fullest = rows.iter().rev().max_by_key(|row| row.len());
        for (name, cell) in fullest.into_iter().chain(&rows).flatten() {
            let width = cell.chars().count().max(name.chars().count());
            match self.columns.iter_mut().find(|(known, _)| known == name) {
                Some((_, widest)) => *widest = width.max(*widest),
                None => self.columns.push((name.clone(), width)),
            }
        }
        let mut lines = Vec::new();
        if self.columns.len() > known {
            lines.push(self.line(|name| name.to_owned()));
        }
        for (item, row) in items.iter().zip(&rows) {
            let line = self.line(|name| {
                let found = row.iter().find(|(own, _)| own == name);
                found.map_or("-", |(_, cell)| cell.as_str()).to_owned()
            });
            lines.push(match item.is_deleted {
                true => format!("{line}{:GAP$}(deleted)", ""),
                false => line,
            });
        }
        lines.join("\n")
    }

    fn cells(&self, item: &Item) -> Vec<(String, String)> {
        let mut cells = vec![("CLUSTER".to_owned(), item.cluster.clone())];
        if self.spans_namespaces && !item.namespace.is_empty() {
            cells.push(("NAMESPACE".to_owned(), item.namespace.clone()));
        }
        if item.cells.is_empty() {
            cells.push(("NAME".to_owned(), "<unknown>".to_owned()));
        }
        for (column, cell) in &item.cells {
            let mut name = text::one_line(&column.name.to_uppercase());
            // A custom resource may have a CLUSTER column of its own.
            while cells.iter().any(|(taken, _)| *taken == name) {
                name.push('_');
            }
            if self.is_wide || column.priority == 0 {
                cells.push((name, text::one_line(cell)));
            }
        }
        cells
    }

    fn line(&self, cell: impl Fn(&str) -> String) -> String {
        let mut line = String::new();
        for (name, width) in &self.columns {
            let text = cell(name);
            let padding = (width + GAP).saturating_sub(text.chars().count());
            line.extend([text, " ".repeat(padding)]);
        }
        line.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use flotilla_admin::get::Column;

    use super::*;

    fn item(cluster: &str, cells: &[(&str, &str)]) -> Vec<Item> {
        let cell = |(name, text): &(&str, &str)| {
            let (priority, name) = (i32::from(*name == "Images"), name.to_string());
            (Column { name, priority }, text.to_string())
        };
        vec![Item {
            namespace: "shop".into(),
            cells: cells.iter().map(cell).collect(),
            ..Item::unknown(cluster)
        }]
    }

    fn served(cluster: &str, name: &str) -> Vec<Item> {
        item(
            cluster,
            &[
                ("Name", name),
                ("Ready", "2/2"),
                ("Age", "<none>"),
                ("Images", "nginx"),
            ],
        )
    }

    fn reported(cluster: &str) -> Vec<Item> {
        item(
            cluster,
            &[
                ("Name", "web"),
                ("Ready", "1/3"),
                ("Work-Reports", "Unhealthy"),
            ],
        )
    }

    #[test]
    fn unknown_push_and_pull_members_share_one_table() {
        let items = [
            vec![Item::unknown("down")],
            reported("edge"),
            served("west", "web\n\x1b"),
        ]
        .concat();
        let tables = [(false, false), (true, true)].map(|(spans_namespaces, is_wide)| {
            Table::new(spans_namespaces, is_wide).render(&items)
        });
        insta::assert_snapshot!(tables.join("\n\n"));
    }

    #[test]
    fn later_rows_line_up_under_the_first_header() {
        let mut table = Table::new(false, false);
        let first = table.render(&served("west", "a-long-name"));
        let mut deleted = served("east", "web");
        deleted[0].is_deleted = true;
        let later = table.render(&deleted);
        insta::assert_snapshot!(format!("{first}\n{later}"));
    }
}
