package account

import (
	"context"
	"slices"
	"sync"
)

func together(ctx context.Context, reads ...func(context.Context)) {
	each(reads, func(read func(context.Context)) { read(ctx) })
}

func each[T any](items []T, read func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { read(item) })
	}
	running.Wait()
}

// batches sorts names, drops repeats and blanks, and cuts the rest to an API's limit.
func batches(names []string, size int) [][]string {
	return slices.Collect(slices.Chunk(distinct(names), size))
}

func distinct(names []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

func pages[Page, Options any](ctx context.Context, p paginator[Page, Options], use func(*Page)) error {
	for p.HasMorePages() {
		page, err := p.NextPage(ctx)
		if err != nil {
			return err
		}
		use(page)
	}
	return nil
}
