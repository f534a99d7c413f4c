package golang_test

import (
	"errors"
	"testing"
	"time"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/coveydb/covey/client"
)

type Author struct {
	gorm.Model
	Email  string `gorm:"uniqueIndex"`
	Active bool
	Age    int    `gorm:"check:age >= 0"`
	Books  []Book `gorm:"constraint:OnDelete:CASCADE"`
}

type Book struct {
	ID        uint
	AuthorID  uint
	Title     string
	Cover     []byte
	Price     *float64
	Published time.Time
}

// library has one author, with the ID 1, and her two books.
func library(t *testing.T, config gorm.Config) *gorm.DB {
	config.Logger = logger.Discard
	db := must(gorm.Open(sqlite.New(sqlite.Config{DriverName: "covey", DSN: nodeURL(t) + "/db/acme"}), &config))
	t.Cleanup(func() { must(db.DB()).Close() })
	check(t, db.AutoMigrate(&Author{}, &Book{}))
	check(t, db.Create(&Author{Email: "ada@example.com", Books: []Book{{Title: "one"}, {Title: "two"}}}).Error)
	return db
}

func wantCount(t *testing.T, query *gorm.DB, want int64) {
	t.Helper()
	var got int64
	if check(t, query.Count(&got).Error); got != want {
		t.Fatalf("counted %d, want %d", got, want)
	}
}

func TestGORMStoresAndFindsModels(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		db := library(t, gorm.Config{PrepareStmt: prepare})
		check(t, db.AutoMigrate(&Author{}, &Book{}))
		published := time.Date(2031, 2, 3, 4, 5, 6, 700, time.FixedZone("east", 3600))
		grace := Author{Email: "grace@example.com", Active: true, Books: []Book{{Title: "three", Cover: []byte{0, 1}, Price: new(9.5), Published: published}}}
		check(t, db.Create(&grace).Error)

		var found Author
		check(t, db.Preload("Books").First(&found, "email = ?", grace.Email).Error)
		if found.ID != 2 || grace.ID != 2 || !found.Active || !found.CreatedAt.Equal(grace.CreatedAt) || len(found.Books) != 1 {
			t.Fatalf("found %+v", found)
		}
		if b := found.Books[0]; b.ID != 3 || string(b.Cover) != "\x00\x01" || *b.Price != 9.5 || !b.Published.Equal(published) {
			t.Fatalf("found %+v", b)
		}

		if result := db.Model(&Book{}).Where("price IS NULL").Update("price", 1); result.Error != nil || result.RowsAffected != 2 {
			t.Fatalf("updated %d, %v", result.RowsAffected, result.Error)
		}
		upsert := clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"age"})}
		check(t, db.Clauses(upsert).Create(&Author{Email: grace.Email, Age: 85}).Error)
		wantCount(t, db.Model(&Author{}).Where("id = 2 AND age = 85"), 1)

		check(t, db.Delete(&found).Error)
		if err := db.First(&Author{}, 2).Error; !errors.Is(err, gorm.ErrRecordNotFound) {
			t.Fatal(err)
		}
		check(t, db.Unscoped().Delete(&found).Error)
		wantCount(t, db.Model(&Book{}), 2)
	}
}

func TestGORMNestsTransactions(t *testing.T) {
	db := library(t, gorm.Config{TranslateError: true})
	check(t, db.Transaction(func(tx *gorm.DB) error {
		check(t, tx.Create(&Author{Email: "kept"}).Error)
		err := tx.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Create(&Author{Email: "undone"}).Error)
			return tx.Create(&Author{Email: "kept"}).Error
		})
		if !errors.Is(err, gorm.ErrDuplicatedKey) {
			t.Errorf("got %v", err)
		}
		return nil
	}))
	wantCount(t, db.Model(&Author{}).Where("email = 'kept'"), 1)
	wantCount(t, db.Model(&Author{}), 2)
}

func TestGORMTranslatesErrors(t *testing.T) {
	const duplicate = "INSERT INTO authors (email) VALUES ('ada@example.com')"
	for _, config := range []gorm.Config{{}, {SkipDefaultTransaction: true}, {PrepareStmt: true}} {
		config.TranslateError = true
		db := library(t, config)
		atCommit := db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Exec("PRAGMA defer_foreign_keys = ON").Error)
			check(t, tx.Create(&Book{AuthorID: 9}).Error)
			return nil
		})
		for name, c := range map[string]struct{ got, want error }{
			"unique index": {db.Create(&Author{Email: "ada@example.com"}).Error, gorm.ErrDuplicatedKey},
			"primary key":  {db.Create(&Book{ID: 1, AuthorID: 1}).Error, gorm.ErrDuplicatedKey},
			"update":       {db.Model(&Book{ID: 2}).Update("id", 1).Error, gorm.ErrDuplicatedKey},
			"statement":    {db.Exec(duplicate).Error, gorm.ErrDuplicatedKey},
			"script":       {db.Exec("SELECT 1; " + duplicate).Error, gorm.ErrDuplicatedKey},
			"foreign key":  {db.Create(&Book{AuthorID: 9}).Error, gorm.ErrForeignKeyViolated},
			"at commit":    {atCommit, gorm.ErrForeignKeyViolated},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("%s: got %v, want %v", name, c.got, c.want)
			}
		}
		if err := db.Create(&Author{Age: -1}).Error; client.ErrorCode(err) != "SQLITE_CONSTRAINT" {
			t.Errorf("a failed CHECK gave %v", err)
		}
		wantCount(t, db.Model(&Book{}), 2)
	}
}

// GORM drops a column by rebuilding its table. The second form is that of docs/go.md.
func TestGORMRebuildKeepsChildrenOnlyWithForeignKeysOff(t *testing.T) {
	rebuild := func(db *gorm.DB) error { return db.Migrator().DropColumn(&Author{}, "Active") }
	db := library(t, gorm.Config{})
	check(t, rebuild(db))
	wantCount(t, db.Model(&Book{}), 0)

	db = library(t, gorm.Config{})
	check(t, db.Connection(func(conn *gorm.DB) error {
		conn = conn.Session(&gorm.Session{})
		if err := conn.Exec("PRAGMA foreign_keys = OFF").Error; err != nil {
			return err
		}
		defer conn.Exec("PRAGMA foreign_keys = ON")
		if err := conn.AutoMigrate(&Author{}, &Book{}); err != nil {
			return err
		}
		return rebuild(conn)
	}))
	wantCount(t, db.Model(&Book{}), 2)
	if db.Migrator().HasColumn(&Author{}, "Active") || db.Create(&Book{AuthorID: 9}).Error == nil {
		t.Fatal("the column is still there, or foreign keys are still off")
	}
}

func TestGORMSharesAClientAmongTenants(t *testing.T) {
	c := must(client.New(client.Config{URLs: []string{nodeURL(t)}}))
	defer c.Close()
	for _, tenant := range []string{"acme", "other"} {
		pool := c.Object(tenant).DB()
		defer pool.Close()
		db := must(gorm.Open(sqlite.New(sqlite.Config{Conn: pool}), &gorm.Config{TranslateError: true, Logger: logger.Discard}))
		check(t, db.AutoMigrate(&Author{}))
		check(t, db.Create(&Author{Email: "same"}).Error)
		if err := db.Create(&Author{Email: "same"}).Error; !errors.Is(err, gorm.ErrDuplicatedKey) {
			t.Fatal(err)
		}
	}
}
